package seal

import (
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

func TestComponent(t *testing.T) {
	confined, err := Executor(ExecutorPlan{OS: "darwin"}, ExecutorEvidence{PID: 7})
	if err != nil {
		t.Fatal(err)
	}
	plan, code := CodePlan{Wasm: "w", Native: "n", Size: 1}, CodeEvidence{Sent: 1, Loaded: 1}
	want := Export{Name: "f", Type: value.Func{Result: &value.Type{Kind: value.U32}}}
	sound := ComponentEvidence{Export: want, Imports: []string{"wasi:io/poll@0.2.3"}}
	if c, err := Component(confined, plan, code, want, sound); !c.Covers(7) {
		t.Fatalf("a sound component: %v", err)
	}
	if _, err := Component(nil, plan, code, want, sound); fault.CauseOf(err) != fault.Seal {
		t.Errorf("no confinement: got %v", err)
	}
	if _, err := Component(confined, plan, code, Export{}, ComponentEvidence{}); fault.CauseOf(err) != fault.Seal {
		t.Errorf("no export: got %v", err)
	}
	for name, found := range map[string]ComponentEvidence{
		"no evidence":     {},
		"another name":    {Export: Export{Name: "g", Type: want.Type}},
		"another type":    {Export: Export{Name: "f"}},
		"another import":  {Export: want, Imports: []string{"acme:db/sql@0.2.0"}},
		"another version": {Export: want, Imports: []string{"wasi:io/poll@0.3.0"}},
	} {
		if c, err := Component(confined, plan, code, want, found); c != nil || fault.CauseOf(err) != fault.Seal {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
