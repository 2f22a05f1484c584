package author

import (
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/value"
)

func (b *builder) store(n *node) contract.Store {
	keys := b.settings(n, "key", "value", "ttl", "max-size")
	s := contract.Store{
		Key:     b.witType(b.need(n, "key", "string")),
		Value:   b.witType(b.need(n, "value", "string")),
		TTL:     b.duration(keys["ttl"], 0),
		MaxSize: b.size(keys["max-size"], contract.DefaultStoreSize),
	}
	if keys["ttl"] != nil && s.TTL == 0 {
		b.fail(keys["ttl"], "ttl cannot be zero: remove the line to keep entries for ever")
	}
	return s
}

// witType returns the type that n spells in WIT.
func (b *builder) witType(n *node) *value.Type {
	source := b.text(n)
	if b.err != nil {
		return nil
	}
	t, err := b.api.Type(source)
	if err != nil {
		b.fail(n, "%s: %w", n.name, err)
		return nil
	}
	b.grow(n, countParts(t))
	return t
}

// storeStep translates a get or a put. What is missing or out of place is for contract.New to report.
func (b *builder) storeStep(n *node) contract.Step {
	if task := n.fields["task"]; task != nil {
		b.fail(task, "a step has only one of task, get and put")
	}
	keys := b.settings(n, "get", "put", "key", "value", "when", "each", "timeout")
	s := contract.Step{
		Get:     b.text(keys["get"]),
		Put:     b.text(keys["put"]),
		When:    b.text(keys["when"]),
		Each:    b.text(keys["each"]),
		Timeout: b.duration(keys["timeout"], contract.DefaultStoreTimeout),
		Args:    map[string]contract.Arg{},
	}
	store, declared := b.spec.Stores[s.Get+s.Put]
	for _, p := range store.Signature(contract.Put).Params {
		if keys[p.Name] == nil {
			continue
		}
		if s.Args[p.Name] = b.arg(keys[p.Name]); declared && b.err == nil {
			b.canonical(n, s.Args, p)
		}
	}
	return s
}
