package contract

import (
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A scope is one function while it is being checked.
type scope struct {
	*checker
	at      key
	source  Function
	fn      *Func
	nodes   map[string]*Node
	indexes map[*value.Type]map[string]int
}

func (c *checker) function(name string) (*Func, error) {
	at, source := key{"functions", name}, c.spec.Functions[name]
	if err := value.CheckName(name); err != nil {
		return nil, at.errorf("%w", err)
	}
	if err := source.Type.Check(); err != nil {
		return nil, at.errorf("%w", err)
	}
	if err := checkWords(at.at("description"), source.Description, MaxDescription); err != nil {
		return nil, err
	}
	if c.steps += len(source.Steps); c.steps > MaxSteps {
		return nil, at.errorf("the contract has more than the limit of %d steps", MaxSteps)
	}
	encoded, err := c.encode(source)
	if err != nil {
		return nil, err
	}
	s := scope{checker: c, at: at, source: source, nodes: map[string]*Node{}, indexes: map[*value.Type]map[string]int{},
		fn: &Func{Name: name, Type: source.Type, Input: source.Type.Input(), Description: source.Description}}
	// A step's type comes from its task alone, so all can be declared before any is wired.
	for _, step := range sortedKeys(source.Steps) {
		if err := s.declare(step); err != nil {
			return nil, err
		}
	}
	tasks := map[string]digest.Digest{}
	for _, n := range s.fn.Steps {
		if err := s.wire(n); err != nil {
			return nil, err
		}
		tasks[n.TaskName] = c.tasks[n.TaskName]
	}
	if err := s.acyclic(); err != nil {
		return nil, err
	}
	identity := []any{"cordon function", Format, name, encoded, tasks}
	if s.fn.Parallel = c.spec.Parallel; s.fn.Parallel {
		identity = append(identity, "parallel")
	}
	s.fn.Identity = digest.Of(Canonical(identity))
	return s.fn, s.returns()
}

func (s *scope) declare(name string) error {
	at, step := s.at.at("steps", name), s.source.Steps[name]
	if err := checkNickname(at, name); err != nil {
		return err
	}
	if s.index(s.fn.Input, name) >= 0 {
		return at.errorf("a parameter has the same name; rename the step")
	}
	n := &Node{Name: name, Index: len(s.fn.Steps), TaskName: step.Task}
	find := s.namedTask
	if step.Get != "" || step.Put != "" {
		find = s.storeTask
	}
	if err := find(at, n, step); err != nil {
		return err
	}
	task := n.Task
	if s.args += len(task.Type.Params); s.args > MaxArgs {
		return at.errorf("the contract has more than the limit of %d arguments", MaxArgs)
	}
	if n.Type = task.Type.Result; step.Each != "" && n.Type != nil {
		n.Type = &value.Type{Kind: value.List, Elem: n.Type}
	}
	for _, service := range task.Services {
		n.Services = append(n.Services, s.services[service])
	}
	s.nodes[name] = n
	s.fn.Steps = append(s.fn.Steps, n)
	return nil
}

func (s *scope) namedTask(at key, n *Node, step Step) error {
	var ok bool
	switch n.Task, ok = s.spec.Tasks[step.Task]; {
	case !ok:
		return at.at("task").errorf("there is no task %.70q%s", step.Task, text.Suggest(step.Task, sortedKeys(s.spec.Tasks)))
	case step.Timeout != 0:
		return at.at("timeout").errorf("timeout is for a get or put; a task has its own, under [tasks.%s]", step.Task)
	}
	s.usedTask[step.Task] = true
	return nil
}

func (s *scope) wire(n *Node) (err error) {
	at, step := s.at.at("steps", n.Name), s.source.Steps[n.Name]
	if step.When != "" {
		if n.When, err = s.when(step.When); err != nil {
			return at.at("when").errorf("%w", err)
		}
	}
	if step.Each != "" {
		if n.Each, err = s.each(step.Each); err != nil {
			return at.at("each").errorf("%w", err)
		}
	}
	params, table, taker := n.Task.Type.Input(), key{"args"}, fmt.Sprintf("task %q", n.TaskName)
	if n.Store != nil { // key and value are the step's own keys in cordon.toml
		table, taker = nil, fmt.Sprintf("a %s of store %q", n.Task.Kind, n.Store.Name)
	}
	if unknown, ok := extraKey(step.Args, params); ok {
		return at.at(table.at(unknown)...).errorf("%s has no parameter %.70q%s", taker, unknown, text.Suggest(unknown, params.Names()))
	}
	for _, param := range params.Fields {
		place := table.at(param.Name)
		what := strings.Join(place, ".")
		arg, ok := step.Args[param.Name]
		if !ok {
			return at.errorf("%s is missing: %s takes %s: %.200s", what, taker, param.Name, param.Type)
		}
		operand, err := s.operand(arg, what, param.Type, n.Each)
		if err != nil {
			return at.at(place...).errorf("%w", err)
		}
		n.Args = append(n.Args, operand)
	}
	return nil
}

// extraKey returns the first key of m that is no field of t.
func extraKey[V any](m map[string]V, t *value.Type) (string, bool) {
	names := slices.Sorted(slices.Values(t.Names()))
	for _, k := range sortedKeys(m) {
		if _, found := slices.BinarySearch(names, k); !found {
			return k, true
		}
	}
	return "", false
}

func (s *scope) acyclic() error {
	const visiting, visited = 1, 2
	state := make([]int8, len(s.fn.Steps))
	var trail []string
	var visit func(*Node) error
	visit = func(n *Node) error {
		switch state[n.Index] {
		case visited:
			return nil
		case visiting:
			cycle := strings.Join(trail[slices.Index(trail, n.Name):], " reads ")
			return s.at.at("steps", n.Name).errorf("steps form a cycle: %.400s reads %s", cycle, n.Name)
		}
		state[n.Index], trail = visiting, append(trail, n.Name)
		for _, p := range n.Paths() {
			if p.Root == FromStep {
				if err := visit(p.Step); err != nil {
					return err
				}
			}
		}
		state[n.Index], trail = visited, trail[:len(trail)-1]
		return s.taint(n)
	}
	for _, n := range s.fn.Steps {
		if err := visit(n); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) returns() error {
	at, result, fields := s.at.at("returns"), s.source.Type.Result, s.source.ReturnsFields
	switch {
	case result == nil && s.source.Returns == "" && len(fields) == 0:
		return nil
	case result == nil:
		return at.errorf("it has no result, so it can have no returns")
	case s.source.Returns != "" && len(fields) == 0:
		return s.returnPath(at, s.source.Returns, "the result", result)
	case len(fields) == 0 && (result.Kind != value.Record || len(result.Fields) > 0):
		return at.errorf("returns is missing: give the path of a %.200s", result)
	case s.source.Returns != "" || result.Kind != value.Record:
		return at.errorf("returns must be one path, of a %.200s; a table is for a record", result)
	}
	if unknown, ok := extraKey(fields, result); ok {
		return at.at(unknown).errorf("the result has no field %.70q%s", unknown, text.Suggest(unknown, result.Names()))
	}
	s.fn.ByField = true
	for _, f := range result.Fields {
		if fields[f.Name] == "" {
			return at.errorf("returns.%s is missing", f.Name)
		}
		if err := s.returnPath(at.at(f.Name), fields[f.Name], "returns."+f.Name, f.Type); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) returnPath(at key, path, what string, want *value.Type) error {
	p, err := s.typed(path, nil, what, want)
	if err != nil {
		return at.errorf("%w", err)
	}
	s.fn.Returns = append(s.fn.Returns, p)
	return nil
}
