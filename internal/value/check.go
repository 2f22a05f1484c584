package value

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Limits on types. Nodes are counted with every alias written out, and each
// field, case and flag is one.
const (
	MaxDepth = 64
	MaxNodes = 20_000
	MaxName  = 128
)

var witName = regexp.MustCompile(`^([a-z][a-z0-9]*|[A-Z][A-Z0-9]*)(-([a-z0-9]+|[A-Z0-9]+))*$`)

// CheckName refuses what is not a WIT name. Names that pass are safe in a
// path, an atom, a terminal, and in JSON without escapes.
func CheckName(name string) error {
	if len(name) > MaxName || !witName.MatchString(name) {
		return fmt.Errorf("%.40q is not a WIT name: use words joined by hyphens, at most %d characters", name, MaxName)
	}
	return nil
}

// Check refuses a signature that is malformed or past the limits, in time
// bounded by those limits. All else in this package assumes that it passed.
func (f Func) Check() error {
	c := checker{nodes: MaxNodes}
	if err := c.check(f.Input(), 0); err != nil {
		return err
	}
	if f.Result == nil {
		return nil
	}
	return c.check(f.Result, 1)
}

type checker struct{ nodes int }

func (c *checker) check(t *Type, depth int) error {
	if t == nil {
		return errors.New("a type is missing")
	}
	if depth > MaxDepth {
		return fmt.Errorf("a type is nested more than %d deep", MaxDepth)
	}
	if c.nodes -= len(t.Fields); c.nodes < 0 {
		return fmt.Errorf("the signature has more than %d parts once its types are written out", MaxNodes)
	}
	switch t.Kind {
	case Bool, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64, Char, String, File, Dir:
		if t.Elem == nil && len(t.Fields) == 0 {
			return nil
		}
	case List, Option:
		if c.nodes--; len(t.Fields) == 0 {
			return c.check(t.Elem, depth+1)
		}
	case Record, Tuple, Flags:
		if t.Elem == nil {
			return c.fields(t, depth)
		}
	case Variant, Enum:
		if t.Elem == nil && len(t.Fields) > 0 {
			return c.fields(t, depth)
		}
	case Result:
		if t.Elem == nil && slices.Equal(t.Names(), []string{"ok", "err"}) {
			return c.fields(t, depth)
		}
	}
	return fmt.Errorf("malformed type of kind %.40q", t.Kind)
}

func (c *checker) fields(t *Type, depth int) error {
	seen := make(map[string]bool, len(t.Fields))
	for i, f := range t.Fields {
		if t.Kind == Tuple {
			if f.Name != strconv.Itoa(i) {
				return errors.New("malformed tuple")
			}
		} else if err := CheckName(f.Name); err != nil {
			return err
		}
		if seen[f.Name] {
			return fmt.Errorf("the name %q is repeated", f.Name)
		}
		seen[f.Name] = true
		switch {
		case f.Type == nil && t.Kind != Record && t.Kind != Tuple:
		case t.Kind == Enum || t.Kind == Flags:
			return fmt.Errorf("malformed %s: %q has a payload", t.Kind, f.Name)
		default:
			if err := c.check(f.Type, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
