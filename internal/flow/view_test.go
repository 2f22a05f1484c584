package flow_test

import (
	"fmt"
	"strings"
	"testing"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
)

func TestAViewIsAnAtomOfItsOwn(t *testing.T) {
	for _, c := range []struct{ paths, atoms, folded string }{
		{"name|prefix(3) name|prefix(3)", "name|prefix(3)", ""},
		{"name|prefix(3) name", "name", ""},
		{"name|prefix(3) name|prefix(12) name|suffix(1) name|prefix(12)", "name|prefix(12) name|suffix(1)", ""},
		{"name|pseudonym name", "name name|pseudonym", ""},
		{"name|domain pay.card|domain", "name|domain pay#case pay.card|domain", "pay#case name|domain pay.card|domain"},
		{"name|redact name", "name", ""},
		{"name|redact(address.street) name", "name name|redact(address.street)", ""},
		{"name|redact(address.street) address.street name", "address.street name", "name address.street"},
		{"address.street address.postcode|prefix(2)", "address.postcode|prefix(2) address.street", "address.street address.postcode|prefix(2)"},
	} {
		var steps []ct.Step
		for i, path := range strings.Fields(c.paths) {
			steps = append(steps, reads(fmt.Sprint("s", i), path, "crm"))
		}
		if c.folded == "" {
			c.folded = c.atoms
		}
		e := function(t, steps...).Exposures[0]
		equal(t, c.paths, fmt.Sprint(e.Atoms, e.Folded), "["+c.atoms+"] ["+c.folded+"]")
	}
}

func TestViewsInLists(t *testing.T) {
	for _, step := range []ct.Step{
		{Args: arg("items[].sku|prefix(2)", ct.List(ct.String))},
		{Each: "items", Args: arg("item.sku|prefix(2)", ct.String)},
		{Each: "items[].sku", Args: arg("item|prefix(2)", ct.String)},
	} {
		step.Name, step.Services = "a", "crm"
		equal(t, "atoms", function(t, step).Exposures[0].Atoms, "[items#length items[].sku|prefix(2)]")
	}
}

func TestWhatAViewIsComputedFromIsNotPrivate(t *testing.T) {
	f := function(t, reads("a", "name|redact(items[].sku)", "crm"), reads("b", "address.street|domain", ""))
	equal(t, "private", f.Private, "[address items[].note items[].tags tip pay pos gift check size]")
}

func TestViewsInPaddingAndLanes(t *testing.T) {
	for _, c := range [][3]string{
		{"name|prefix(2)", "name", "a0 b1"}, {"name", "name|prefix(2)", "a*0 b1"},
		{"name|prefix(2)", "name|prefix(3)", "a0 b1"}, {"name|prefix(3)", "name|prefix(2)", "a*0 b1"},
		{"name|prefix(2)", "name|prefix(2)", "a0 b0"}, {"name|prefix(2)", "name|suffix(2)", "a*0 b1"},
		{"name|pseudonym", "name", "a*0 b1"}, {"name|redact(address.street)", "name", "a*0 b1"},
	} {
		equal(t, c[0]+" then "+c[1], plan(parallel(t, reads("a", c[0], "crm"), reads("b", c[1], "geo"))), c[2])
	}
	both := reads("b", "name", "geo")
	both.Args = append(both.Args, arg("name|domain", ct.String)...)
	equal(t, "a covered view", plan(parallel(t, reads("a", "name", "crm"), both)), "a0 b0")
}

func TestAtomsComeApart(t *testing.T) {
	for name, want := range map[string]string{
		"a.b[]#length":               `"" "a.b[]#length" ""`,
		"stored.x|band(0.5)":         `"" "stored.x" "band(0.5)"`,
		"stored:f:#called":           `"f" "#called" ""`,
		"stored:f:a|redact(b,c[].d)": `"f" "a" "redact(b,c[].d)"`,
		"stored:f:a|later(1)":        `"f" "a|later(1)" ""`,
	} {
		a := flow.ParseAtom(name)
		equal(t, name, fmt.Sprintf("%q %q %q %s", a.StoredBy, a.Field, a.View, a), want+" "+name)
	}
}

func TestCovering(t *testing.T) {
	for _, c := range [][3]string{ // have, want, and what is left
		{"a", "a a|prefix(1) a|suffix(1) a|domain a|band(5) a|redact", ""},
		{"a", "b b|domain a|pseudonym a|redact(b) stored:f:a stored:f:a|domain a|later", "a|later a|pseudonym a|redact(b) b b|domain stored:f:a stored:f:a|domain"},
		{"a|prefix(10)", "a a|prefix(9) a|prefix(10) a|prefix(11) a|suffix(1)", "a a|prefix(11) a|suffix(1)"},
		{"a b c", "a|redact(b,c) a|redact(a) a|redact(b,d)", "a|redact(b,d)"},
		{"a b|prefix(9)", "a|redact(b)", "a|redact(b)"},
		{"b a|domain", "a|redact(b)", "a|redact(b)"},
		{"stored:f:a stored:f:b c", "stored:f:a|redact(b) stored:f:a|redact(c) a", "a stored:f:a|redact(c)"},
		{"", "", ""},
	} {
		equal(t, c[0]+" leaves", flow.Uncovered(strings.Fields(c[0]), strings.Fields(c[1])), "["+c[2]+"]")
	}
	equal(t, "union", flow.Union([]string{"b", "a|prefix(2)"}, []string{"b|domain", "a|prefix(3)", "b"}), "[a|prefix(3) b]")
}
