package app

import (
	"errors"
	"slices"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
)

// A Difference is what diff --json prints.
type Difference struct {
	Old     Compared         `json:"old"`
	New     Compared         `json:"new"`
	Widens  bool             `json:"widens"`
	Changes []explain.Change `json:"changes"`
}

// Compared names one side of a Difference.
type Compared struct {
	Name     string        `json:"name"`
	Identity digest.Digest `json:"identity"`
	Shape    digest.Digest `json:"shape"`
}

// Diff says what changed between two bundles. It runs nothing.
func Diff(before, after *Bundle) Difference {
	side := func(b *Bundle) Compared { return Compared{b.Contract.Name(), b.Contract.Identity(), b.Shape} }
	changes := explain.Diff(before.Analysis, after.Analysis)
	return Difference{side(before), side(after), slices.ContainsFunc(changes, func(c explain.Change) bool { return c.Widens }), changes}
}

// CheckRules refuses b if it breaks any of the rules. If one cannot be read, or
// names no field of b, the error is that alone.
func (b *Bundle) CheckRules(rules []string) error {
	var broken []error
	for _, written := range rules {
		rule, err := explain.ParseRule(written)
		if err == nil {
			err = rule.Check(b.Analysis)
		}
		if errors.Is(err, fault.ErrInvalid) {
			return err
		}
		broken = append(broken, err)
	}
	return errors.Join(broken...)
}
