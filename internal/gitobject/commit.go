package gitobject

import (
	"bytes"
	"crypto"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// A commit is all that is kept of one. Other headers are not: with
// "encoding", git would decode a plain message into escapes, or into another author.
type commit struct {
	id, tree           ID
	parents            []ID
	author             string
	written, committed string // times, with their zones
	message            string
}

const stamp = ` ((?:0|[1-9][0-9]{0,11}) [+-][0-9]{4})\n`

var commitHeader = regexp.MustCompile(`^tree (\w+)\n((?:parent \w+\n)*)author (.*)` + stamp + `committer .*` + stamp)

func parseCommit(h crypto.Hash, id ID, data []byte) (*commit, error) {
	header, message, _ := bytes.Cut(data, []byte("\n\n"))
	m := commitHeader.FindStringSubmatch(string(header) + "\n")
	if m == nil {
		return nil, errDamaged
	}
	c := &commit{id: id, author: m[3], written: m[4], committed: m[5], message: printable(string(message))}
	for line := range strings.Lines(m[2]) {
		parent, err := ParseID(h, strings.Fields(line)[1])
		if err != nil {
			return nil, err
		}
		if c.parents = append(c.parents, parent); len(c.parents) > maxParents {
			return nil, fmt.Errorf("it has more than %d parents", maxParents)
		}
	}
	var err error
	c.tree, err = ParseID(h, m[1])
	return c, err
}

// printable returns a message, no longer than it was, that git log can hand to a terminal.
func printable(message string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(strings.ReplaceAll(message, "\r\n", "\n"), "?"))
}

// A Person is an author or a committer.
type Person struct{ Name, Email string }

var unfitForPerson = strings.NewReplacer("<", "", ">", "", "\n", "", "\x00", "")

// String gives the person as a commit does.
func (p Person) String() string {
	return strings.TrimSpace(unfitForPerson.Replace(p.Name)) + " <" + strings.TrimSpace(unfitForPerson.Replace(p.Email)) + ">"
}

// rewrite returns c under other names, and on the new IDs of its parents.
func (c *commit) rewrite(author, committer Person, renamed map[ID]ID) object {
	data := fmt.Appendf(nil, "tree %s\n", c.tree)
	for _, parent := range c.parents {
		if now, ok := renamed[parent]; ok {
			parent = now
		}
		data = fmt.Appendf(data, "parent %s\n", parent)
	}
	return object{commitKind, fmt.Appendf(data, "author %s %s\ncommitter %s %s\n\n%s", author, c.written, committer, c.committed, c.message)}
}
