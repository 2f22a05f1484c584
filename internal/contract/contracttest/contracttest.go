// Package contracttest writes small contracts for tests.
package contracttest

import (
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/value"
)

// A Step is a step with a task of its own.
type Step struct {
	Name       string
	Args       []Arg
	When, Each string
	Services   string // names separated by spaces; each is at URL(name)
	Result     *value.Type
}

// An Arg is a path and the type that it has.
type Arg struct {
	Path string
	Type *value.Type
}

// Timeout is the time limit of every task.
const Timeout = time.Second

// URL returns the URL of the service of this name.
func URL(service string) string { return "https://" + service + ".example" }

// Spec returns a contract with one function, "f".
func Spec(input *value.Type, returns Arg, steps ...Step) contract.Spec {
	f := contract.Function{Type: value.Func{Params: input.Fields, Result: returns.Type}, Returns: returns.Path, Steps: map[string]contract.Step{}}
	spec := contract.Spec{Format: contract.Format, Name: "test", Services: map[string]contract.Service{},
		Tasks: map[string]contract.Task{}, Functions: map[string]contract.Function{"f": f}}
	for _, s := range steps {
		task := contract.Task{Kind: contract.Program, Wasm: digest.Of(nil), Services: strings.Fields(s.Services),
			Type: value.Func{Result: s.Result}, Limits: contract.DefaultLimits(contract.Program, s.Services != "")}
		task.Limits.Timeout = Timeout
		step := contract.Step{Task: s.Name, When: s.When, Each: s.Each, Args: map[string]contract.Arg{}}
		for i, arg := range s.Args {
			name := string(rune('a' + i))
			task.Type.Params = append(task.Type.Params, value.Field{Name: name, Type: arg.Type})
			step.Args[name] = contract.Arg{Path: arg.Path}
		}
		for _, service := range task.Services {
			spec.Services[service] = contract.Service{URL: URL(service)}
		}
		spec.Tasks[s.Name], f.Steps[s.Name] = task, step
	}
	return spec
}

// Common leaves.
var (
	Bool   = &value.Type{Kind: value.Bool}
	String = &value.Type{Kind: value.String}
	U8     = &value.Type{Kind: value.U8}
)

// List returns list<t>.
func List(t *value.Type) *value.Type { return &value.Type{Kind: value.List, Elem: t} }

// Option returns option<t>.
func Option(t *value.Type) *value.Type { return &value.Type{Kind: value.Option, Elem: t} }

// Of returns a type with fields, given as a name and then a *value.Type or nil.
func Of(kind value.Kind, fields ...any) *value.Type {
	t := &value.Type{Kind: kind}
	for i := 0; i < len(fields); i += 2 {
		payload, _ := fields[i+1].(*value.Type)
		t.Fields = append(t.Fields, value.Field{Name: fields[i].(string), Type: payload})
	}
	return t
}
