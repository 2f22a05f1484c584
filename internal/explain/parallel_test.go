package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// vendors has n steps with services, of which only the first reads the input, and then z, with none.
func vendors(n int, vm string, parallel bool) contract.Spec {
	steps := []ct.Step{{Name: "z"}}
	for i := range n {
		steps = append(steps, ct.Step{Name: fmt.Sprint("s", i), Services: fmt.Sprint("s", i)})
	}
	steps[1].Args = []ct.Arg{{Path: "x", Type: ct.String}}
	spec := ct.Spec(ct.Of(value.Record, "x", ct.String), ct.Arg{}, steps...)
	if task, ok := spec.Tasks[vm]; ok {
		task.Kind, task.Wasm, task.Command, task.CPUs, task.Disk, task.Tier = contract.VM, "", []string{"true"}, 1, 1<<30, 1
		spec.Tasks[vm] = task
	}
	spec.Parallel = parallel
	spec.Format = spec.NeededFormat()
	return spec
}

func TestTheHintIsTrue(t *testing.T) {
	for _, c := range []struct {
		n    int
		vm   string
		want string
	}{{1, "", "never waits"}, {2, "", "2 lanes"}, {2, "z", "2 lanes"}, {2, "s0", "cannot take turns"}, {flow.MaxOverlap, "", "2 lanes"}, {flow.MaxOverlap + 1, "", "cannot take turns"}} {
		before, after := analyze(t, vendors(c.n, c.vm, false)).Functions[0], analyze(t, vendors(c.n, c.vm, true)).Functions[0]
		was, _ := Padding(before)
		now, _ := Padding(after)
		if hinted := strings.Contains(Waiting(before), "parallel = true"); hinted != (was > 0 && now == 0) || Hint(after) != "" || !strings.Contains(Waiting(after), c.want) {
			t.Errorf("%+v:\n%s\n%s", c, Waiting(before), Waiting(after))
		}
	}
}

func TestBecomingParallelWidens(t *testing.T) {
	before, after := analyze(t, vendors(2, "", false)), analyze(t, vendors(2, "", true))
	if got := Changes(Diff(before, after)); !strings.HasPrefix(got, "! limits    f: its steps now overlap") || before.Shape != after.Shape {
		t.Error(got)
	}
	if back := Diff(after, before); slices.ContainsFunc(back, func(c Change) bool { return c.Widens }) || !strings.Contains(Changes(back), "no longer overlap") {
		t.Error(back)
	}
}
