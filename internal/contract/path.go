package contract

import (
	"fmt"
	"regexp"
	"strings"

	"example.com/cordon/internal/value"
	"example.com/cordon/internal/view"
)

// A Root is where a path starts.
type Root int

// The roots.
const (
	FromInput Root = iota + 1 // the record of the parameters: the first hop picks one
	FromStep                  // the value of Path.Step
	FromItem                  // the current element of the step's each
)

// An Op is a kind of hop.
type Op int

// The ops.
const (
	Field Op = iota + 1 // a field of a record or tuple
	Case                // the payload of a case, if that case holds
	Every               // every element of a list
)

// A Path is a checked path.
type Path struct {
	Text     string
	Root     Root
	Step     *Node
	Hops     []Hop
	Optional bool        // it ends in "?"
	Type     *value.Type // of the whole path; nil if it has no payload

	Leaf  *value.Type // what its last hop reaches
	View  view.View   // taken of each value there
	Words []*Path     // the paths of a redact
}

// A Hop is one move down a path.
type Hop struct {
	Op     Op
	Name   string
	Index  int         // of the field or case in On
	On     *value.Type // what the hop is applied to
	Yields *value.Type // for Every, the list that it and the later hops make
}

// IsBool reports whether the path's value is a bool.
func (p *Path) IsBool() bool { return p.Type != nil && p.Type.Kind == value.Bool }

// Count returns how many of the path's hops are of this kind.
func (p *Path) Count(op Op) (n int) {
	for _, hop := range p.Hops {
		if hop.Op == op {
			n++
		}
	}
	return n
}

const every = "[]"

var pathForm = regexp.MustCompile(`^[\w-]+(\.[\w-]+|\[\])*\??$`)

// splitPath returns a path with its view and its "?", and the words that are left to resolve: its root, then names and "[]".
func splitPath(source string) (p *Path, words []string, err error) {
	if len(source) > MaxPath {
		return nil, nil, fmt.Errorf("a path is longer than the limit of %d characters", MaxPath)
	}
	p = &Path{Text: source}
	if source, p.View, err = splitView(source); err != nil {
		return nil, nil, err
	}
	if !pathForm.MatchString(source) {
		return nil, nil, fmt.Errorf(`%.100q is not a path: write one like "order.items[].sku", or a constant as { value = ... }`, source)
	}
	source, p.Optional = strings.CutSuffix(source, "?")
	return p, strings.Split(strings.ReplaceAll(source, every, "."+every), "."), nil
}
