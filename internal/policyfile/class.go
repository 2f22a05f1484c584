package policyfile

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/view"
)

// A class is some fields, by name, and all that they may reach.
type class struct {
	rule   string   // its dotted key
	fields []string // patterns for one segment of a path
	rest   bool     // it has each field that no other class of its file has
	allow  []permit
}

// A permit lets a service get a view, or with the zero View, the field in any form.
type permit struct {
	to policy.Service
	as view.View
}

var (
	classKeys   = []string{"fields", "allow"}
	fieldSyntax = regexp.MustCompile(`^[a-z0-9*]+(-[a-z0-9*]+)*$`)
	asSyntax    = regexp.MustCompile(`^(\S+)(?:\s+as\s+(.+))?$`)
)

func (f *file) setClasses(value any) error {
	const form = "a class is a table, as in [classes.email], with fields and allow"
	all, ok := value.(map[string]any)
	if !ok {
		return f.flaw("classes", form)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c := &class{rule: "classes." + name}
		table, ok := all[name].(map[string]any)
		if !ok {
			return f.flaw(c.rule, form)
		}
		if err := f.fill(c, table); err != nil {
			return err
		}
		f.classes = append(f.classes, c)
	}
	return nil
}

func (f *file) fill(c *class, table map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		add, known := map[string]func(string) error{"fields": c.addField, "allow": c.addPermit}[key]
		if !known {
			return f.unknown(c.rule+".", key, classKeys)
		}
		items, ok := stringsOf(table[key])
		if !ok {
			return f.flaw(c.rule+"."+key, `%s must be a list of strings, as in ["a", "b"]`, key)
		}
		for _, item := range items {
			if err := add(strings.TrimSpace(item)); err != nil {
				return f.flaw(c.rule+"."+key, "%.100q in %s: %v", item, key, err)
			}
		}
	}
	if c.fields == nil && !c.rest {
		return f.flaw(c.rule, `%s needs fields, as in fields = ["email", "*-email"]`, c.rule)
	}
	return nil
}

// addField refuses a pattern that no name could match, since its class would guard nothing.
func (c *class) addField(pattern string) error {
	switch {
	case pattern == "*":
		c.rest = true
	case fieldSyntax.MatchString(pattern):
		c.fields = append(c.fields, pattern)
	default:
		return errors.New(`write one segment of a path, in lower case, with - between words and * for any text, as in "*-email"`)
	}
	return nil
}

func (c *class) addPermit(written string) (err error) {
	m := asSyntax.FindStringSubmatch(written)
	if m == nil {
		return errors.New(`write "HOST" or "HOST as VIEW"`)
	}
	var p permit
	if !strings.Contains(m[1], "://") {
		m[1] = "https://" + m[1]
	}
	if p.to, err = policy.ParseService(m[1]); err == nil && m[2] != "" {
		p.as, err = view.Parse(m[2])
	}
	c.allow = append(c.allow, p)
	return err
}

// names reports whether one of c's patterns matches a segment of field, such as "order.items[].sku" or "tip#case".
func (c *class) names(field string) bool {
	field, _, _ = strings.Cut(strings.ToLower(field), "#")
	for segment := range strings.SplitSeq(strings.ReplaceAll(field, "[]", ""), ".") {
		for _, pattern := range c.fields {
			if matched, _ := path.Match(pattern, segment); matched { // which fieldSyntax leaves no way to fail
				return true
			}
		}
	}
	return false
}

// has reports whether a field is in one of f's classes.
func (f *file) has(c *class, field string) bool {
	return c.names(field) || c.rest && !slices.ContainsFunc(f.classes, func(other *class) bool { return other.names(field) })
}

// allows reports whether all of s may get this view of c's fields.
func (c *class) allows(s policy.Service, v view.View) bool {
	return slices.ContainsFunc(c.allow, func(p permit) bool {
		return p.to.Serves(s) && policy.Under(p.to.Prefix(), s.Prefix()) && (p.as.Whole() || p.as.Covers(v))
	})
}
