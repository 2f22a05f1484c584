package engine

import (
	"context"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// MaxEach is the most elements that an each may have. More fail the step.
const MaxEach = 100_000

// A binding is what a step has read so far. It is filled twice: from the
// input before the first step, and from other steps within the step's own time.
//
// Finding a field takes time that depends on the size of the fields around it.
// Doing that before any service is called keeps the time from being observed.
type binding struct {
	Skip    bool            // a path has no value, or when is false
	Args    []value.Value   // by parameter; nil where Columns has the argument
	Columns [][]value.Value // by parameter, then by element of each; nil for no value
	Count   int             // of the elements of each
	err     error
}

// A source reads paths for a binding. The same path is read once.
type source struct {
	root    func(*contract.Path) *cursor
	values  map[string]value.Value
	columns map[[2]string][]value.Value
	key     []byte // of pseudonyms
}

func (s *source) read(ctx context.Context, p *contract.Path) (v value.Value, err error) {
	if v, ok := s.values[p.Text]; ok {
		return v, nil
	}
	if v, err = read(ctx, s.root(p), p, s.viewer(ctx, p)); err == nil {
		if s.values == nil {
			s.values = map[string]value.Value{}
		}
		s.values[p.Text] = v
	}
	return v, err
}

// column reads p, a path from item, from every element of list.
func (s *source) column(ctx context.Context, each, p *contract.Path, list value.Value) ([]value.Value, error) {
	key := [2]string{each.Text, p.Text}
	if column, ok := s.columns[key]; ok {
		return column, nil
	}
	column, view := []value.Value{}, s.viewer(ctx, p)
	for element := range list.Elements(each.Type) {
		v, err := read(ctx, newCursor(element), p, view)
		if err != nil {
			return nil, err
		}
		column = append(column, v)
	}
	if s.columns == nil {
		s.columns = map[[2]string][]value.Value{}
	}
	s.columns[key] = column
	return column, nil
}

// fill reads those of n's paths that start at root. An error is kept, to fail
// this step alone when its turn comes.
func (b *binding) fill(ctx context.Context, n *contract.Node, root contract.Root, s *source) {
	get := func(p *contract.Path) (v value.Value) {
		if p != nil && p.Root == root && b.err == nil {
			v, b.err = s.read(ctx, p)
			b.Skip = b.Skip || b.err == nil && v == nil
		}
		return v
	}
	if b.Args == nil {
		b.Args = make([]value.Value, len(n.Args))
	}
	if v := get(n.When); v != nil && n.When.IsBool() && string(v) == "false" {
		b.Skip = true
	}
	for i, arg := range n.Args {
		if arg.Path == nil {
			b.Args[i] = arg.Const
		} else if v := get(arg.Path); v != nil {
			b.Args[i] = v
		}
	}
	if list := get(n.Each); list != nil && !b.Skip {
		b.err = b.fillEach(ctx, n, list, s)
	}
}

func (b *binding) fillEach(ctx context.Context, n *contract.Node, list value.Value, s *source) (err error) {
	for range list.Elements(n.Each.Type) {
		if b.Count++; b.Count > MaxEach {
			return fault.Cap.Errorf("%s has more than the limit of %d elements for each", n.Each.Text, MaxEach)
		}
	}
	b.Columns = make([][]value.Value, len(n.Args))
	for i, arg := range n.Args {
		if arg.Path != nil && arg.Path.Root == contract.FromItem {
			if b.Columns[i], err = s.column(ctx, n.Each, arg.Path, list); err != nil {
				return err
			}
		}
	}
	return nil
}

// element returns the arguments for one element of each, unless one has no value.
func (b *binding) element(i int) (args []value.Value, ok bool) {
	args = make([]value.Value, len(b.Args))
	for param, v := range b.Args {
		if v == nil {
			v = b.Columns[param][i]
		}
		if args[param] = v; v == nil {
			return nil, false
		}
	}
	return args, true
}

// stepSource reads from the values of earlier steps. Each step gets a fresh
// one: what another step happened to scan must not change this one's time.
func stepSource(earlier func(*contract.Node) value.Value) *source {
	var cursors map[int]*cursor
	return &source{root: func(p *contract.Path) *cursor {
		if cursors == nil {
			cursors = map[int]*cursor{}
		}
		if cursors[p.Step.Index] == nil {
			cursors[p.Step.Index] = newCursor(earlier(p.Step))
		}
		return cursors[p.Step.Index]
	}}
}

// byIndex looks steps up in values.
func byIndex(values []value.Value) func(*contract.Node) value.Value {
	return func(n *contract.Node) value.Value { return values[n.Index] }
}

func inputSource(input value.Value, key []byte) *source {
	root := newCursor(input)
	return &source{root: func(*contract.Path) *cursor { return root }, key: key}
}
