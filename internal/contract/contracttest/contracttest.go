// Package contracttest writes small contracts for tests.
package contracttest

import (
	"cmp"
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

	store string
}

// Get returns a step that reads a store of these values.
func Get(name, store string, key Arg, values *value.Type) Step {
	return Step{Name: name, Args: []Arg{key}, Result: values, store: store}
}

// Put returns a step that writes to a store.
func Put(name, store string, key, value Arg) Step {
	return Step{Name: name, Args: []Arg{key, value}, Result: cmp.Or(value.Type, String), store: store}
}

// An Arg is a path and the type that it has. With no type, it is a string constant, in quotes.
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
	f := contract.Function{Type: value.Func{Params: input.Fields, Result: returns.Type}, Returns: returns.Path}
	spec := contract.Spec{Name: "test", Services: map[string]contract.Service{},
		Tasks: map[string]contract.Task{}, Stores: map[string]contract.Store{}, Functions: map[string]contract.Function{"f": f}}
	Add(&spec, "f", steps...)
	return spec
}

// Add adds steps to one of spec's functions, with the tasks, services and stores that they use.
func Add(spec *contract.Spec, function string, steps ...Step) {
	f := spec.Functions[function]
	if f.Steps == nil {
		f.Steps = map[string]contract.Step{}
	}
	for _, s := range steps {
		step := contract.Step{When: s.When, Each: s.Each, Args: map[string]contract.Arg{}}
		var params []value.Field
		for i, arg := range s.Args {
			name, source := string(rune('a'+i)), contract.Arg{Path: arg.Path}
			if s.store != "" {
				name = []string{"key", "value"}[i]
			}
			if arg.Type == nil {
				arg.Type, source = String, contract.Arg{Const: arg.Path}
			}
			params, step.Args[name] = append(params, value.Field{Name: name, Type: arg.Type}), source
		}
		switch {
		case s.store == "":
			task := contract.Task{Kind: contract.Program, Wasm: digest.Of(nil), Services: strings.Fields(s.Services),
				Type: value.Func{Params: params, Result: s.Result}, Limits: contract.DefaultLimits(contract.Program, s.Services != "")}
			task.Limits.Timeout = Timeout
			for _, service := range task.Services {
				spec.Services[service] = contract.Service{URL: URL(service)}
			}
			step.Task, spec.Tasks[s.Name] = s.Name, task
		case len(params) == 1:
			step.Get = s.store
		default:
			step.Put = s.store
		}
		if s.store != "" {
			step.Timeout = Timeout
			spec.Stores[s.store] = contract.Store{Key: params[0].Type, Value: s.Result, MaxSize: contract.DefaultStoreSize}
		}
		f.Steps[s.Name] = step
	}
	spec.Functions[function] = f
	spec.Format = spec.NeededFormat()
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
