package seal

import (
	"fmt"
	"strings"

	"example.com/cordon/internal/value"
)

// An Export is the function of a component that a task calls.
type Export struct {
	Name string
	Type value.Func
}

// ComponentEvidence is what an executor says of the component that it loaded.
type ComponentEvidence struct {
	Export  Export
	Imports []string // the interfaces that it linked to functions of its own
}

// Component certifies a confined executor that has loaded a component task.
func Component(c *Confinement, plan CodePlan, found CodeEvidence, want Export, loaded ComponentEvidence) (*Certificate, error) {
	var a audit
	pid := a.code(c, plan, found)
	for _, name := range loaded.Imports {
		a.require(strings.HasPrefix(name, "wasi:") && strings.Contains(name, "@0.2."), "it imports %.200q", name)
	}
	a.claim(Assumed, "imports", fmt.Sprintf("only WASI 0.2 (%d interfaces), as the executor reports", len(loaded.Imports)))
	a.require(want.Name != "" && loaded.Export.Name == want.Name, "it would call %.200q, not %.200q", loaded.Export.Name, want.Name)
	if !loaded.Export.Type.Equal(want.Type) {
		a.require(false, "its export is %.500q, but the contract says %.500q", loaded.Export.Type, want.Type)
	}
	a.claim(Assumed, "type", "the contract's, as the executor read it from the loaded code; the host checks each result")
	if err := a.err(); err != nil {
		return nil, err
	}
	return &Certificate{pid: pid, lines: a.lines}, nil
}
