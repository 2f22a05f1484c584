package dockerfile

import (
	"context"
	"strconv"
	"strings"

	"example.com/cordon/internal/fault"
)

// findOwner resolves USER[:GROUP] in the image so far. Without a group, a name
// has its own, and a number has the group of that number.
func (c *copying) findOwner(ctx context.Context, spec string) (uid, gid int, err error) {
	user, group, _ := strings.Cut(spec, ":")
	ids, err := c.lookUp(ctx, "/etc/passwd", user, 2)
	if err != nil {
		return 0, 0, err
	}
	if uid = ids[0]; group == "" {
		return uid, ids[1], nil
	}
	if ids, err = c.lookUp(ctx, "/etc/group", group, 1); err != nil {
		return 0, 0, err
	}
	return uid, ids[0], nil
}

// lookUp returns the first n numbers of a name's line in a table. A number stands for itself.
func (c *copying) lookUp(ctx context.Context, table, name string, n int) ([]int, error) {
	if name == "" || name == "root" {
		name = "0"
	}
	if ids := numbers([]string{name, name}); ids != nil {
		return ids, nil
	}
	file, _, err := c.resolve(ctx, table)
	if err != nil {
		return nil, err
	}
	data, err := c.draft.ReadFile(ctx, file)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); row[0] == name && len(row) >= 2+n {
			if ids := numbers(row[2 : 2+n]); ids != nil {
				return ids, nil
			}
		}
	}
	return nil, fault.Invalid("the image's %s does not list %.100q", table, name)
}

// numbers returns nil unless every word is an ID.
func numbers(words []string) (ids []int) {
	for _, word := range words {
		id, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return nil
		}
		ids = append(ids, int(id))
	}
	return ids
}
