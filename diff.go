package cordon

import (
	"slices"

	"example.com/cordon/internal/explain"
)

// A Difference marshals to the JSON of cordon diff --json.
type Difference struct {
	Old     Compared `json:"old"`
	New     Compared `json:"new"`
	Widens  bool     `json:"widens"`
	Changes []Change `json:"changes"`
}

// A Change is one line of a Difference.
type Change = explain.Change

// Compared names one side of a Difference.
type Compared struct {
	Name     string `json:"name"`
	Identity string `json:"identity"`
	Shape    string `json:"shape"`
}

// Diff says what changed between two bundles. It runs nothing.
func Diff(before, after *Bundle) Difference {
	side := func(b *Bundle) Compared {
		return Compared{b.content.Contract.Name(), string(b.content.Contract.Identity()), string(b.content.Shape)}
	}
	changes := explain.Diff(before.content.Analysis, after.content.Analysis)
	return Difference{side(before), side(after), slices.ContainsFunc(changes, func(c explain.Change) bool { return c.Widens }), changes}
}
