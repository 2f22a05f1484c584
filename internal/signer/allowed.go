package signer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/text"
)

// Allowed is a file in the format of ssh-keygen's allowed_signers. The zero Allowed lists no key.
type Allowed struct {
	name    string
	entries []entry
}

type entry struct {
	line            int
	principals, key string
	elsewhere       bool      // it is for other namespaces
	after, before   time.Time // zero for no limit
}

// ParseAllowed reads the file of this name. Each option is kept to, or is an error.
func ParseAllowed(name string, data []byte) (Allowed, error) {
	a := Allowed{name: name}
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if strings.Contains(line, "\r") {
			return Allowed{}, fmt.Errorf("%s:%d: a line ends in CR alone: save the file with LF or CRLF", name, i+1)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		e, err := parseEntry(line)
		if err != nil {
			return Allowed{}, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
		e.line = i + 1
		a.entries = append(a.entries, e)
	}
	return a, nil
}

var entrySyntax = regexp.MustCompile(`^("[^"]+"|[^"\s]+)[ \t]+(.+)$`)

func parseEntry(line string) (entry, error) {
	errSyntax := errors.New("write a name, any options, and then the line of a .pub file, as in: ada@example.com ssh-ed25519 KEY")
	m := entrySyntax.FindStringSubmatch(line)
	if m == nil {
		return entry{}, errSyntax
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(m[2]))
	if err != nil {
		return entry{}, errSyntax
	}
	e := entry{principals: strings.Trim(m[1], `"`), key: ssh.FingerprintSHA256(key)}
	if !slices.ContainsFunc(strings.Split(e.principals, ","), func(p string) bool { return !strings.HasPrefix(p, "!") }) {
		return entry{}, errors.New("every name starts with !, so the key is no one's")
	}
	given := map[string]bool{}
	for _, option := range options {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		if given[name] {
			return entry{}, fmt.Errorf("the option %s is given twice", name)
		}
		given[name] = true
		if err := e.set(name, option[len(name):]); err != nil {
			return entry{}, err
		}
	}
	switch {
	case e.elsewhere: // as in a file that git uses too
		return e, nil
	case given["cert-authority"]:
		return entry{}, errors.New(`cert-authority is not supported: list each signer's own key, or keep this line for other uses with namespaces="git"`)
	}
	return e, checkKey(key)
}

var (
	knownOptions = []string{"cert-authority", "namespaces", "valid-after", "valid-before"}
	quotedValue  = regexp.MustCompile(`^="([^"\\]*)"$`)
)

// set applies one option. rest is what follows its name.
func (e *entry) set(name, rest string) (err error) {
	switch value := quotedValue.FindStringSubmatch(rest); {
	case !slices.Contains(knownOptions, name):
		return fmt.Errorf("unknown option %.40q%s", name, text.Suggest(name, knownOptions))
	case name == "cert-authority":
	case value == nil:
		return fmt.Errorf(`write the option as %s="VALUE", in straight quotes`, name)
	case name == "namespaces":
		e.elsewhere = !inPatterns(Namespace, value[1])
	case name == "valid-after":
		e.after, err = parseTime(value[1])
	default:
		e.before, err = parseTime(value[1])
	}
	return err
}

// inPatterns matches word against a list of OpenSSH's patterns, in which one that starts with ! wins.
func inPatterns(word, list string) (found bool) {
	for pattern := range strings.SplitSeq(list, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(word) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

func parseTime(written string) (time.Time, error) {
	digits, utc := strings.CutSuffix(strings.ToUpper(written), "Z")
	zone := time.Local
	if utc {
		zone = time.UTC
	}
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if t, _ := time.ParseInLocation(layout, digits, zone); t.Unix() > 0 { // a failure gives the year 1
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time after 1970: write YYYYMMDD or YYYYMMDDHHMM[SS], with Z after it for UTC", written)
}

// Find returns the names beside the key of this fingerprint, or says why it may not sign bundles now.
func (a Allowed) Find(key string, now time.Time) (principals string, err error) {
	err = fmt.Errorf("%s does not list its key, %s", a.name, key)
	for _, e := range a.entries {
		var limit string
		switch {
		case e.key != key:
			continue
		case e.elsewhere:
			limit = "only for other namespaces than " + Namespace
		case now.Before(e.after):
			limit = "only from " + e.after.Format(time.RFC3339)
		case !e.before.IsZero() && now.After(e.before):
			limit = "only until " + e.before.Format(time.RFC3339)
		default:
			return e.principals, nil
		}
		err = fmt.Errorf("%s:%d lists its key, %s, %s", a.name, e.line, key, limit)
	}
	return "", err
}
