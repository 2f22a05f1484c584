package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An account is who the command runs as.
type account struct {
	uid, gid uint32
	groups   []uint32
	home     string
}

// findAccount resolves USER[:GROUP] as the OCI image format defines it, given
// the image's /etc/passwd and /etc/group. A number need not be listed.
func findAccount(spec, passwd, group string) (account, error) {
	user, primary, _ := strings.Cut(spec, ":")
	if user == "" {
		user = "0"
	}
	a := account{home: "/"}
	var name string
	var ok bool
	if row := findRow(passwd, user, 6); row != nil {
		name = row[0]
		a.uid, _ = number(row[2])
		if a.gid, ok = number(row[3]); !ok {
			return a, fmt.Errorf("the image's /etc/passwd gives user %q no group", user)
		}
		if row[5] != "" {
			a.home = row[5]
		}
	} else if a.uid, ok = number(user); !ok && user != "root" {
		return a, fmt.Errorf("the image's /etc/passwd has no user %q", user)
	}

	if primary != "" {
		id := primary
		if row := findRow(group, primary, 3); row != nil {
			id = row[2]
		}
		if a.gid, ok = number(id); !ok {
			return a, fmt.Errorf("the image's /etc/group has no group %q", primary)
		}
	}
	a.groups = []uint32{a.gid}
	if primary != "" || name == "" {
		return a, nil
	}
	for _, row := range rows(group, 4) {
		if gid, _ := number(row[2]); gid != a.gid && slices.Contains(strings.Split(row[3], ","), name) {
			a.groups = append(a.groups, gid)
		}
	}
	return a, nil
}

// rows returns the lines of table that have enough fields, the third a number.
func rows(table string, fields int) (found [][]string) {
	for line := range strings.Lines(table) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) >= fields {
			if _, ok := number(row[2]); ok {
				found = append(found, row)
			}
		}
	}
	return found
}

// findRow returns the first row with key as its number or, if it is none, its name.
func findRow(table, key string, fields int) []string {
	want, numeric := number(key)
	for _, row := range rows(table, fields) {
		if id, _ := number(row[2]); numeric && id == want || !numeric && row[0] == key {
			return row
		}
	}
	return nil
}

func number(s string) (uint32, bool) {
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil {
		return 0, false
	}
	return uint32(n), true
}
