package flow_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

var anyKey = ct.Arg{Path: `"k"`}

func get(name, store string) ct.Step { return ct.Get(name, store, anyKey, ct.String) }

func put(name, store, path string) ct.Step {
	return ct.Put(name, store, anyKey, ct.Arg{Path: path, Type: ct.String})
}

// several returns a contract whose functions, f, g, h and so on, have these steps.
func several(functions ...[]ct.Step) contract.Spec {
	spec := ct.Spec(input, ct.Arg{})
	for i, steps := range functions {
		name := string(rune('f' + i))
		spec.Functions[name] = contract.Function{Type: value.Func{Params: input.Fields}}
		ct.Add(&spec, name, steps...)
	}
	return spec
}

func TestWhatOneFunctionStoresReachesAnothersService(t *testing.T) {
	a := analyze(t, several(
		[]ct.Step{put("p", "s", "address.street"), put("q", "s", "address.postcode"), put("r", "s", "name|domain"), put("u", "unread", "pay.card")},
		[]ct.Step{get("a", "s"), reads("b", "a.some", "crm")}))
	f, g := a.Functions[0], a.Functions[1]
	const label = "[stored:f:#called stored:f:address.postcode stored:f:address.street stored:f:name|domain]"
	const folded = "[stored:f:address stored:f:name|domain stored:f:#called]"
	equal(t, "atoms", g.Exposures[0].Atoms, label)
	equal(t, "folded", g.Exposures[0].Folded, folded)
	equal(t, "the store", []any{a.Stores[0].Name, a.Stores[0].Account, a.Stores[0].Folded}, "[s {string string "+label+" []} "+folded+"]")
	equal(t, "private in f", f.Private, "[items tip pay pos gift check size]")
	equal(t, "private in g", g.Private, "[name address items tip pay pos gift check size]")
	equal(t, "accounts", []any{len(f.Accounts), f.Accounts[1].Name, len(g.Accounts), g.Accounts[0].Name}, "[2 unread 1 s]")
}

func TestLabelsAndRelaysReachAFixedPoint(t *testing.T) {
	// The stores form a ring, a to c to b to d to a, which no one pass in order would close.
	a := analyze(t, several(
		[]ct.Step{reads("geo", "name", "geo"), put("p", "c", "geo"), get("g", "a"), put("q", "c", "g.some")},
		[]ct.Step{get("g", "c"), put("p", "b", "g.some")},
		[]ct.Step{get("g", "b"), put("p", "d", "g.some")},
		[]ct.Step{get("g", "d"), put("p", "a", "g.some"), get("e", "empty"), put("q", "apart", "e.some")},
		[]ct.Step{get("g", "a"), reads("crm", "g.some", "crm"), reads("again", "g.some", "geo")}))
	const ring = "[stored:f:#called stored:f:name stored:g:#called stored:h:#called stored:i:#called] [geo]"
	for i, want := range []string{"a " + ring, "apart [stored:i:#called] []", "b " + ring, "c " + ring, "d " + ring, "empty [] []"} {
		s := a.Stores[i]
		equal(t, "store", fmt.Sprint(s.Name, " ", s.Account.Label, s.Account.Sources), want)
	}
	equal(t, "relays", a.Functions[4].Relays, "[[geo crm]]")
	equal(t, "relays of the writer", a.Functions[0].Relays, "[]")
}

func TestAPutYieldsWhatTheStoreHeld(t *testing.T) {
	a := analyze(t, several([]ct.Step{put("p", "s", "name")}, []ct.Step{put("p", "s", "address.street"), reads("b", "p.some", "crm")}))
	equal(t, "atoms", a.Functions[1].Exposures[0].Atoms, "[address.street stored:f:#called stored:f:name stored:g:#called stored:g:address.street]")
}

// plan writes f's order, with * after a padded step and its lane, if it has one.
func plan(f *flow.Function) string {
	var words []string
	for i, step := range f.Order {
		word := step.Name
		if step.Padded {
			word += "*"
		}
		if i < f.InLanes {
			word += fmt.Sprint(step.Lane)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestAPutIsACallToAService(t *testing.T) {
	street := "address.street"
	for _, c := range []struct {
		plan, reveals string
		steps         []ct.Step
	}{
		{"p0 a", "", []ct.Step{reads("a", street, ""), put("p", "s", "name")}},
		{"a0 p1", "", []ct.Step{reads("a", "name", ""), put("p", "s", "a")}},
		{"a*0 p1", "store:s:[address.street]", []ct.Step{reads("a", street, "geo"), put("p", "s", "name")}},
		{"b0 p1", "", []ct.Step{reads("b", "name|prefix(1)", "geo"), put("p", "s", "name")}},
		{"p*0 z1", "geo:[stored:f:#called stored:f:name]", []ct.Step{put("p", "s", "name"), reads("z", "name", "geo")}},
		{"g0 h0 p0", "", []ct.Step{get("g", "s"), reads("h", "g.some", "geo"), put("p", "s", "name")}},
		{"p0 g", "", []ct.Step{get("g", "s"), put("p", "s", "name")}},
		{"p*0 q1", "store:t:[name stored:f:name]", []ct.Step{put("p", "s", "name"), put("q", "t", street)}},
		{"p0 q1", "", []ct.Step{put("p", "s", "name|prefix(1)"), put("q", "t", "name")}},
	} {
		equal(t, "plan", plan(parallel(t, c.steps...)), c.plan)
		equal(t, "reveals", function(t, c.steps...).TimingReveals(), "map["+c.reveals+"]")
	}
}

func TestAnAccountCoversARecord(t *testing.T) {
	account := func(key, values *value.Type, label, sources string) flow.Account {
		return flow.Account{Key: key, Value: values, Label: strings.Fields(label), Sources: strings.Fields(sources)}
	}
	now := account(ct.String, ct.Bool, "stored:f:#called stored:f:a stored:f:b|prefix(3)", "geo")
	for want, record := range map[string]flow.Account{
		"[]":                            account(ct.String, ct.Bool, "stored:f:a|domain stored:f:b|prefix(2)", "geo"),
		"[its keys are u8, not string]": account(ct.U8, ct.Bool, "", ""),
		"[its values are u8, not bool]": account(ct.String, ct.U8, "", ""),
		"[it may hold stored:f:b and stored:g:a]": account(ct.String, ct.Bool, "stored:f:a stored:f:b stored:g:a", ""),
		"[it may hold responses from crm]":        account(ct.String, ct.Bool, "", "crm geo"),
	} {
		equal(t, "beyond", now.Beyond(record), want)
	}
	equal(t, "a new store", now.Widen(flow.Account{}), fmt.Sprint(now))
	equal(t, "widened", now.Widen(account(ct.String, ct.Bool, "stored:f:b|prefix(2) stored:g:c", "crm geo")),
		"{string bool [stored:f:#called stored:f:a stored:f:b|prefix(3) stored:g:c] [crm geo]}")
}

func TestViewsOfStoredFields(t *testing.T) {
	// g's first step reads only the view of what its second reads whole.
	a := analyze(t, several(
		[]ct.Step{put("p", "whole", "name"), put("q", "whole", "name|domain"), put("r", "part", "name|domain")},
		[]ct.Step{get("a", "part"), reads("b", "a.some", "geo"), get("c", "whole"), reads("d", "c.some", "crm")}))
	equal(t, "the store", fmt.Sprint(a.Stores[1].Account.Label, a.Stores[1].Folded), "[stored:f:#called stored:f:name] [stored:f:name stored:f:#called]")
	equal(t, "the plan", plan(a.Functions[1]), "a b c d")
}

func TestStoresAreBounded(t *testing.T) {
	wide := func(fields int, word string, depth int) *value.Type {
		all := &value.Type{Kind: value.Record}
		for i := range fields {
			all.Fields = append(all.Fields, value.Field{Name: fmt.Sprint("f", i), Type: ct.U8})
		}
		for range depth {
			all = ct.Of(value.Record, word, all)
		}
		return all
	}
	// storing gives a value to a task, and puts its result in some stores.
	storing := func(of *value.Type, stores int) error {
		steps := []ct.Step{{Name: "a", Args: arg("x", of), Result: ct.String}}
		for i := range stores {
			steps = append(steps, put(fmt.Sprint("p", i), fmt.Sprint("s", i), "a"))
		}
		spec := ct.Spec(ct.Of(value.Record, "x", of), ct.Arg{}, steps...)
		ct.Add(&spec, "g", get("a", "s0")) // which adds no atom
		c, err := contract.New(spec)
		if err != nil {
			t.Fatal(err)
		}
		_, err = flow.Analyze(c)
		return err
	}
	equal(t, "at the limit", storing(wide(flow.MaxStored-1, "", 0), 1), "<nil>")
	equal(t, "past it", storing(wide(flow.MaxStored, "", 0), 1), `function "f": the contract puts more than the limit of 10000 atoms in stores`)
	equal(t, "long names", storing(wide(1024, strings.Repeat("x", 127), 8), contract.MaxStores),
		`function "f": the contract's exposure would take more than the limit of 64 MiB to write out`)
}
