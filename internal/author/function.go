package author

import (
	"encoding/json"
	"errors"
	"math/big"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/value"
)

func (b *builder) function(n *node) contract.Function {
	keys := b.settings(n, "description", "returns", "steps")
	f := contract.Function{Type: b.signature(n, n.name), Steps: each(b, keys["steps"], b.step), Description: b.text(keys["description"])}
	if returns := keys["returns"]; returns != nil && returns.kind == unstable.Table {
		f.ReturnsFields = each(b, returns, b.valuePath)
	} else if b.is(returns, unstable.String, "a path in quotes, or a table of paths") {
		f.Returns = b.valuePath(returns)
	}
	return f
}

// valuePath returns a path that may have a view.
func (b *builder) valuePath(n *node) string { return contract.NormalPath(b.text(n)) }

func (b *builder) step(n *node) contract.Step {
	if n.fields["get"] != nil || n.fields["put"] != nil {
		return b.storeStep(n)
	}
	if timeout := n.fields["timeout"]; timeout != nil {
		b.fail(timeout, "timeout is for a get or put; a task has its own, under [tasks.NAME]")
	}
	keys := b.settings(n, "task", "args", "when", "each", "get", "put")
	s := contract.Step{
		Task: b.text(b.need(n, "task", "price")),
		When: b.text(keys["when"]),
		Each: b.text(keys["each"]),
		Args: each(b, keys["args"], b.arg),
	}
	// An unknown task or argument, or a missing one, is for contract.New to report.
	params := b.spec.Tasks[s.Task].Type.Params
	b.grow(n, len(params))
	for _, p := range params {
		if _, given := s.Args[p.Name]; !given && p.Type.Kind == value.Option {
			s.Args[p.Name] = contract.Arg{Const: string(value.Null)}
		} else {
			b.canonical(keys["args"], s.Args, p)
		}
	}
	return s
}

// canonical checks the argument for p, which is in table, and rewrites it if it is a constant.
func (b *builder) canonical(table *node, args map[string]contract.Arg, p value.Field) {
	if source := args[p.Name].Const; source != "" {
		canonical, err := value.Parse(p.Type, []byte(source))
		if err != nil {
			b.fail(table.fields[p.Name], "the value of %q: %w", p.Name, err)
		}
		args[p.Name] = contract.Arg{Const: string(canonical)}
	}
}

// arg returns a path, or a constant as JSON that is not yet checked or canonical.
func (b *builder) arg(n *node) contract.Arg {
	if n.kind != unstable.Table {
		b.is(n, unstable.String, "a path in quotes, or a constant written { value = ... }")
		return contract.Arg{Path: b.valuePath(n)}
	}
	constant := b.settings(n, "value")["value"]
	if constant == nil {
		b.fail(n, "%.70q has no value: write a constant as { value = ... }", n.name)
		return contract.Arg{}
	}
	plain, err := plainValue(constant)
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(plain)
	}
	if err != nil {
		b.fail(n, "the value of %.70q: %w", n.name, err)
	}
	return contract.Arg{Const: string(encoded)}
}

// plainValue returns what encoding/json writes as n.
func plainValue(n *node) (plain any, err error) {
	switch n.kind {
	case unstable.String:
		return n.text, nil
	case unstable.Bool:
		return n.text == "true", nil
	case unstable.Integer, unstable.Float:
		return plainNumber(n)
	case unstable.Array:
		list := make([]any, len(n.items))
		for i, item := range n.items {
			if list[i], err = plainValue(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	case unstable.Table:
		object := make(map[string]any, len(n.order))
		for _, field := range n.order {
			if object[field.name], err = plainValue(field); err != nil {
				return nil, err
			}
		}
		return object, nil
	default:
		return nil, errors.New("WIT has no dates or times: put it in quotes")
	}
}

// plainNumber keeps a number's digits, so that it is rounded at most once, to its own type.
func plainNumber(n *node) (any, error) {
	const longest = 1_000
	digits := strings.TrimPrefix(strings.ReplaceAll(n.text, "_", ""), "+")
	switch {
	case len(digits) > longest:
		return nil, errors.New("the number has too many digits")
	case strings.HasSuffix(digits, "nan"):
		return "NaN", nil
	case strings.HasSuffix(digits, "inf"):
		return strings.Replace(digits, "inf", "Infinity", 1), nil
	}
	if whole, ok := new(big.Int).SetString(digits, 0); ok { // in any base
		return whole, nil
	}
	return json.Number(digits), nil
}
