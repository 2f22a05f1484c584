package engine

import (
	"context"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A cursor is a value that remembers how it splits, so that many paths into
// one large value scan it once. A nil cursor has no value.
type cursor struct {
	value value.Value
	parts []*cursor
}

func newCursor(v value.Value) *cursor {
	if v == nil {
		return nil
	}
	return &cursor{value: v}
}

// A viewer takes a path's view of one leaf. It is nil if the path has no view.
type viewer func(value.Value) value.Value

// read returns the value of p, from the cursor at its root, or nil if it has none.
func read(ctx context.Context, root *cursor, p *contract.Path, view viewer) (value.Value, error) {
	v, err := root.follow(ctx, p.Hops, view)
	switch {
	case err != nil || !p.Optional:
		return v, err
	case v == nil:
		return value.Null, nil
	default:
		return value.Some(p.Type, v), nil
	}
}

func (c *cursor) follow(ctx context.Context, hops []contract.Hop, view viewer) (value.Value, error) {
	if c == nil {
		return nil, nil
	}
	seat := turns.From(ctx)
	for i, hop := range hops {
		seat.Await(ctx)
		if err := ctx.Err(); err != nil { // each hop may scan the whole value
			return nil, err
		}
		switch hop.Op {
		case contract.Field:
			if c.parts == nil {
				for _, member := range c.value.Members(hop.On) {
					c.parts = append(c.parts, newCursor(member))
				}
			}
			c = c.parts[hop.Index]
		case contract.Case:
			name, payload := c.value.Case(hop.On)
			if name != hop.Name {
				return nil, nil
			}
			if c.parts == nil {
				c.parts = []*cursor{newCursor(payload)}
			}
			c = c.parts[0]
		case contract.Every:
			return c.every(ctx, hop, hops[i+1:], view)
		}
	}
	if view != nil {
		return view(c.value), ctx.Err()
	}
	return c.value, ctx.Err()
}

// every follows rest from each element of a list. Those with no value drop out.
func (c *cursor) every(ctx context.Context, hop contract.Hop, rest []contract.Hop, view viewer) (value.Value, error) {
	if len(rest) == 0 && view == nil {
		return c.value, nil
	}
	var failure error
	list, err := value.NewList(hop.Yields, func(yield func(value.Value) bool) {
		for element := range c.value.Elements(hop.On) {
			var v value.Value
			if failure = ctx.Err(); failure == nil {
				v, failure = newCursor(element).follow(ctx, rest, view)
			}
			if failure != nil || v != nil && !yield(v) {
				return
			}
		}
	})
	if failure != nil {
		return nil, failure
	}
	return list, err
}
