package explain

import (
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

// Keeping says what kind of entries a store keeps, and for how long.
func Keeping(s *flow.Store) string {
	return fmt.Sprintf("%.200s to %.200s, up to %s, kept %s", s.Key, s.Value, ExactSize(s.MaxSize), lifetime(s.TTL))
}

func lifetime(ttl time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case ttl == 0:
		return "until you clear it"
	case ttl%day == 0:
		return "for " + text.Count(int(ttl/day), "day")
	}
	return "for " + ttl.String()
}

// Puts reports whether f may write to a store.
func Puts(f *flow.Function) bool {
	return slices.ContainsFunc(f.Order, func(s flow.Step) bool { return s.Task.Kind == contract.Put })
}

// stores compares what two contracts keep between calls.
func (d *differ) stores(before, after *flow.Analysis) {
	narrows, widens := Change{Topic: topicStores}, Change{Topic: topicStores, Widens: true}
	pairs(before.Stores, after.Stores, func(s *flow.Store) string { return s.Name }, func(name string, was, now *flow.Store) {
		switch {
		case now == nil:
			d.add(narrows, "the store %s is no longer used; cordon store clear removes what it holds", name)
			return
		case was == nil:
			d.add(Change{Topic: topicStores, Widens: true, Atoms: now.Account.Label}, "the store %s is new (%s), and may hold %s", name, Keeping(now), words(now.Folded))
			return
		}
		d.atoms(narrows, "the store "+name, "holds", was.Account.Label, now.Account.Label)
		if was.TTL != now.TTL {
			c := narrows
			if was.TTL != 0 && (now.TTL == 0 || now.TTL > was.TTL) {
				c = widens
			}
			d.add(c, "the store %s now keeps an entry %s, not %s", name, lifetime(now.TTL), lifetime(was.TTL))
		}
		if was.MaxSize != now.MaxSize {
			d.add(narrows, "the store %s now holds up to %s, not %s", name, ExactSize(now.MaxSize), ExactSize(was.MaxSize))
		}
		if beyond := now.Account.Beyond(was.Account); len(beyond) > 0 {
			d.add(narrows, "if the old version has used the store %s, you must clear it first: %s", name, beyond[0])
		}
	})
}
