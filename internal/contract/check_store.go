package contract

import (
	"cmp"
	"slices"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// Signature returns the type of a Get or a Put of s.
func (s Store) Signature(kind Kind) value.Func {
	f := value.Func{Params: []value.Field{{Name: "key", Type: s.Key}}, Result: &value.Type{Kind: value.Option, Elem: s.Value}}
	if kind == Put {
		f.Params = append(f.Params, value.Field{Name: "value", Type: s.Value})
	}
	return f
}

func (c *checker) store(name string) error {
	at, s := key{"stores", name}, c.spec.Stores[name]
	if err := checkNickname(at, name); err != nil {
		return err
	}
	if err := s.Signature(Put).Check(); err != nil {
		return at.errorf("%w", err)
	}
	for _, part := range s.Signature(Put).Params {
		if part.Type.Has(value.File, value.Dir) {
			return at.at(part.Name).errorf("a store cannot hold a file or dir, which lasts for one call only; use a string or list<u8>")
		}
	}
	switch {
	case s.TTL != 0 && (s.TTL < minTTL || s.TTL > maxTTL):
		return at.at("ttl").errorf("ttl must be from %v to %d days", minTTL, maxTTL/day)
	case s.MaxSize < 1 || s.MaxSize > maxStoreSize:
		return at.at("max-size").errorf("max-size must be from %s to %s", text.Size(1), text.Size(maxStoreSize))
	}
	encoded, err := c.encode(s)
	c.stores[name] = &NamedStore{s, name, digest.Of(encoded)}
	return err
}

// storeTask makes n a get or a put, with the task that the host performs.
func (s *scope) storeTask(at key, n *Node, step Step) error {
	kind, name := Get, cmp.Or(step.Get, step.Put)
	if step.Get == "" {
		kind = Put
	}
	switch n.Store = s.stores[name]; {
	case step.Task != "" || step.Get != "" && step.Put != "":
		return at.errorf("a step has only one of task, get and put")
	case n.Store == nil:
		return at.at(string(kind)).errorf("there is no store %.70q%s", name, cmp.Or(text.Suggest(name, sortedKeys(s.stores)), ": declare it under [stores.NAME]"))
	case step.Timeout < minLimits.Timeout || step.Timeout > maxLimits.Timeout:
		return at.at("timeout").errorf("timeout must be from %v to %v", minLimits.Timeout, maxLimits.Timeout)
	}
	n.Task = Task{Kind: kind, Type: n.Store.Signature(kind), Limits: Limits{Timeout: step.Timeout, MaxOutput: value.MaxSize}}
	s.usedStore[name] = true
	if !slices.Contains(s.fn.Stores, n.Store) {
		s.fn.Stores = append(s.fn.Stores, n.Store)
		slices.SortFunc(s.fn.Stores, func(a, b *NamedStore) int { return cmp.Compare(a.Name, b.Name) })
	}
	return nil
}

// share extends the identity of each function that uses what its contract's name owns:
// a store, or the key of pseudonyms. What a store yields, and so the function's
// exposure, also depends on every function whose puts can reach it.
func (c *checker) share(funcs []*Func) {
	own, writers := map[*Func]digest.Digest{}, map[*NamedStore][]*Func{}
	for _, f := range funcs {
		own[f] = f.Identity
		for _, store := range f.Stores {
			if slices.ContainsFunc(f.Steps, func(n *Node) bool { return n.Store == store && n.Task.Kind == Put }) {
				writers[store] = append(writers[store], f)
			}
		}
	}
	for _, f := range funcs {
		if len(f.Stores) == 0 && !f.Pseudonyms {
			continue
		}
		stores, reach := map[string]digest.Digest{}, map[string]digest.Digest{}
		var visit func(*Func)
		visit = func(g *Func) {
			reach[g.Name] = own[g]
			for _, store := range g.Stores {
				if stores[store.Name] != "" {
					continue
				}
				stores[store.Name] = store.digest
				for _, writer := range writers[store] {
					visit(writer)
				}
			}
		}
		visit(f)
		f.Identity = digest.Of(Canonical([]any{"cordon function with state", c.spec.Name, f.Name, stores, reach}))
	}
}
