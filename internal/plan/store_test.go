package plan

import (
	"errors"
	"strings"
	"testing"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/trust"
)

func str(path string) ct.Arg { return ct.Arg{Path: path, Type: ct.String} }

func TestAStoreIsNoWayAroundAGate(t *testing.T) {
	for _, store := range []ct.Step{ct.Put("p", "s", str("x"), str("y")), ct.Get("g", "s", str("x"), ct.String)} {
		spec := function(store, step("a", "x", ""))
		_, screened := New(endorse(t, spec, trust.Choice{}), "f", Request{Screen: true, Out: "o"}, large)
		_, byTerms := New(endorse(t, spec, trust.Choice{Screen: true}), "f", Request{Out: "o"}, large)
		_, quarantined := New(endorse(t, inVMs(policy.Untrusted, spec), trust.Choice{}), "f", Request{Out: "o"}, large)
		for _, err := range []error{screened, byTerms, quarantined} {
			if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "can use no store") {
				t.Errorf("%s: got %v", store.Name, err)
			}
		}
	}
}

func TestAStoreStepHasNoSandboxAndKeepsItsOrder(t *testing.T) {
	put := ct.Put("p", "s", str("item"), str("a"))
	put.Each = "list"
	p := planned(t, ct.Spec(input, str("a"), step("a", "x", "one"), put), Request{Jobs: 8}, large)
	s := p.Steps[1]
	if s.Width != 1 || s.Resident || s.Unhurried || s.Needs != (Resources{Descriptors: 3, Processors: Processor / 32}) {
		t.Errorf("got %+v", s)
	}
	if batch, err := p.Batch(nil); err != nil || batch.Steps[1].Jobs != 8 {
		t.Errorf("got %+v, %v", batch, err)
	}
	get := planned(t, ct.Spec(input, str("x"), ct.Get("g", "s", str("x"), ct.String)), Request{}, large)
	if get.Share != s.Needs {
		t.Errorf("got %+v", get.Share)
	}
}
