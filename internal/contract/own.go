package contract

import (
	"maps"
	"slices"
	"time"

	"example.com/cordon/internal/value"
)

// NoTimeLimit is the timeout of a command that the caller gave none.
const NoTimeLimit = 100 * 365 * 24 * time.Hour

// An Own is a contract that Cordon wrote from the caller's own request, so it
// needs no review. No bundle can become one: it has no author's code or wiring.
type Own struct{ contract *Contract }

// Contract returns the contract, which has one function.
func (o Own) Contract() *Contract { return o.contract }

// Command returns the contract of cordon run: one VM that is given each parameter, and may call each service.
func Command(task Task, services map[string]Service) (Own, error) {
	task.Kind, task.Files, task.Services = VM, "", slices.Sorted(maps.Keys(services))
	step := Step{Task: "command", Args: map[string]Arg{}}
	for _, param := range task.Type.Params {
		step.Args[param.Name] = Arg{Path: param.Name}
	}
	run := Function{Type: value.Func{Params: task.Type.Params}, Steps: map[string]Step{"command": step}}
	c, err := newContract(Spec{Format: Format, Name: "run", Services: services,
		Tasks: map[string]Task{"command": task}, Functions: map[string]Function{"run": run}}, NoTimeLimit)
	return Own{c}, err
}

// OpenFile returns the contract of cordon open, which has no steps and returns its parameter, file.
func OpenFile() Own {
	file := &value.Type{Kind: value.File}
	open := Function{Type: value.Func{Params: []value.Field{{Name: "file", Type: file}}, Result: file}, Returns: "file"}
	return Own{must(New(Spec{Format: Format, Name: "open", Functions: map[string]Function{"open": open}}))}
}
