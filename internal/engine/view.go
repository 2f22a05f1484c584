package engine

import (
	"context"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/view"
)

// checkKey refuses to make pseudonyms that anyone could work out.
func checkKey(f *flow.Function, key []byte) error {
	if f.Pseudonyms && len(key) < view.KeySize {
		return fault.Refused("%s makes pseudonyms, and has no key for them", f.Name)
	}
	return nil
}

// viewer prepares p's view. Only the input has views, so they are all taken
// before the first step, or after the last, and no service can time one.
func (s *source) viewer(ctx context.Context, p *contract.Path) viewer {
	var words []value.Value
	for _, path := range p.Words {
		// This fails only once ctx has ended, and then so does the reading of p.
		_, _ = s.root(path).follow(ctx, path.Hops, func(word value.Value) value.Value {
			words = append(words, word)
			return word
		})
	}
	return p.View.Func(p.Leaf, s.key, words)
}
