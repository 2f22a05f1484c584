package app

import (
	"context"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/value"
)

type readySandbox struct{ sandbox }

func (readySandbox) prepare(context.Context, *call) error { return nil }

func TestScratchSpaceIsMadeBeforeTheFirstStep(t *testing.T) {
	a, err := New(Config{Home: t.TempDir(), Cache: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	network, err := egress.New(egress.Config{})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		task contract.Task
		want bool
	}{
		{contract.Task{Kind: contract.VM}, true},
		{contract.Task{Kind: contract.Program, Type: value.Func{Result: &value.Type{Kind: value.File}}}, true},
		{contract.Task{Kind: contract.Program}, false},
	} {
		c := &call{app: a, log: a.log}
		if _, err := newStep(&contract.Node{Task: test.task}, 1, readySandbox{}, false).begin(t.Context(), c, network); err != nil || (c.scratch != nil) != test.want {
			t.Errorf("%+v: scratch %v, %v", test.task, c.scratch, err)
		}
		c.close()
	}
}
