package author

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/value"
)

// maxNesting leaves room for the deepest constant under the key of an argument.
const maxNesting = value.MaxDepth + 8

// A node is a TOML value with the line that defined it.
//
// The tree is built from go-toml's parser and not by its decoder, which drops
// positions and takes quadratic time in the number of keys.
type node struct {
	kind   unstable.Kind // Table for every kind of table
	line   int
	parent *node
	name   string // its key in parent
	depth  int

	text   string // of a scalar
	items  []*node
	fields map[string]*node
	order  []*node // the fields as written
	origin origin
}

// An origin is how a table was made, which decides what may add to it.
type origin int

const (
	inline  origin = iota // { }, or not a table: nothing may
	implied               // a in [a.b]
	headed                // [a]
	dotted                // a in a.b = 1
	listed                // a in [[a]]
)

// key returns the path from the root to n.
func (n *node) key() []string {
	var key []string
	for ; n.parent != nil; n = n.parent {
		key = append(key, n.name)
	}
	slices.Reverse(key)
	return key
}

// nearest returns the node of the longest prefix of key that exists.
func (n *node) nearest(key []string) *node {
	for _, name := range key {
		child := n.fields[name]
		if child == nil {
			break
		}
		n = child
	}
	return n
}

type tomlReader struct {
	parser       unstable.Parser
	offset, line int  // the last position seen
	lists        bool // whether [[a]] may make a list of tables
}

// parseTOML returns the root table, or an error and its line.
func parseTOML(data []byte) (root *node, line int, err error) { return new(tomlReader).parse(data) }

func (r *tomlReader) parse(data []byte) (root *node, line int, err error) {
	// Line endings within a multi-line string would otherwise reach the contract.
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	r.line = 1
	r.parser.Reset(data)
	root = &node{kind: unstable.Table, line: 1}
	for table := root; r.parser.NextExpression(); {
		if e := r.parser.Expression(); e.Kind == unstable.KeyValue {
			err = r.keyValue(table, e)
		} else {
			table, err = r.header(root, e)
		}
		if err != nil {
			return nil, r.line, err
		}
	}
	if err = r.parser.Error(); err != nil {
		if flaw, ok := errors.AsType[*unstable.ParserError](err); ok {
			r.seek(r.parser.Range(flaw.Highlight))
		}
		return nil, r.line, fmt.Errorf("%w%s", err, syntaxHint(bytes.SplitN(data, []byte("\n"), r.line+1)[r.line-1]))
	}
	return root, 0, nil
}

// syntaxHint names the likely cause of a syntax error in a line.
func syntaxHint(line []byte) string {
	_, val, isPair := bytes.Cut(line, []byte("="))
	switch {
	case bytes.ContainsAny(line, "“”‘’"):
		return ": use straight quotes"
	case bytes.ContainsRune(line, '\u00a0'):
		return ": replace the no-break space in this line with a plain one"
	case bytes.Contains(val, []byte(`\`)):
		return `: write a path with / or in 'single quotes'`
	case isPair && !bytes.ContainsAny(val, `"'`):
		return ": text goes in quotes"
	}
	return ""
}

func (r *tomlReader) seek(to unstable.Range) {
	if offset := int(to.Offset); offset > r.offset {
		r.line += bytes.Count(r.parser.Data()[r.offset:offset], []byte("\n"))
		r.offset = offset
	}
}

func (r *tomlReader) child(parent *node, name string) (*node, error) {
	if parent.depth == maxNesting {
		return nil, fmt.Errorf("tables and lists are nested more than %d deep", maxNesting)
	}
	n := &node{kind: unstable.Table, line: r.line, parent: parent, name: name, depth: parent.depth + 1}
	if parent.kind == unstable.Array {
		parent.items = append(parent.items, n)
		return n, nil
	}
	if parent.fields == nil {
		parent.fields = map[string]*node{}
	}
	parent.fields[name] = n
	parent.order = append(parent.order, n)
	return n, nil
}

func repeated(n *node) error {
	return fmt.Errorf("%.70q is already defined on line %d", n.name, n.line)
}

// header returns the table that [a.b] opens.
func (r *tomlReader) header(table *node, e *unstable.Node) (*node, error) {
	for key := e.Key(); key.Next(); {
		r.seek(key.Node().Raw)
		if e.Kind == unstable.ArrayTable && !r.lists {
			return nil, errors.New("cordon.toml has no [[double brackets]]: name each table, as in [tasks.NAME]")
		}
		name := string(key.Node().Data)
		n, appends := table.fields[name], key.IsLast() && e.Kind == unstable.ArrayTable
		var err error
		if n == nil {
			if n, err = r.child(table, name); err != nil {
				return nil, err
			}
			if n.origin = implied; appends {
				n.kind, n.origin = unstable.Array, listed
			}
		}
		switch {
		case n.origin == listed && appends:
			if table, err = r.child(n, name); err != nil {
				return nil, err
			}
		case n.origin == listed && !key.IsLast():
			table = n.items[len(n.items)-1]
		case n.origin == inline || appends || key.IsLast() && n.origin != implied:
			return nil, repeated(n)
		default:
			table = n
		}
	}
	table.origin, table.line = headed, r.line
	return table, nil
}

func (r *tomlReader) keyValue(table *node, e *unstable.Node) error {
	for key := e.Key(); key.Next(); {
		r.seek(key.Node().Raw)
		name := string(key.Node().Data)
		n := table.fields[name]
		if n == nil {
			var err error
			if n, err = r.child(table, name); err != nil {
				return err
			}
			n.origin = dotted
		} else if key.IsLast() || n.origin != dotted {
			return repeated(n)
		}
		table = n
	}
	return r.fill(table, e.Value())
}

func (r *tomlReader) fill(n *node, v *unstable.Node) error {
	n.origin = inline
	switch v.Kind {
	case unstable.InlineTable:
		for pair := v.Children(); pair.Next(); {
			if err := r.keyValue(n, pair.Node()); err != nil {
				return err
			}
		}
	case unstable.Array:
		n.kind = v.Kind
		for item := v.Children(); item.Next(); {
			r.seek(item.Node().Raw)
			child, err := r.child(n, n.name)
			if err != nil {
				return err
			}
			if err := r.fill(child, item.Node()); err != nil {
				return err
			}
		}
	default:
		n.kind, n.text = v.Kind, string(v.Data)
	}
	return nil
}
