package run

import (
	"context"

	"example.com/cordon/internal/receipt"
)

type refKey struct{}

// WithRef returns a context whose work has the caller's reference.
func WithRef(ctx context.Context, ref string) context.Context {
	return context.WithValue(ctx, refKey{}, ref)
}

// Ref returns the reference of ctx, or "". It fails for one that is too long or is not plain text.
func Ref(ctx context.Context) (string, error) {
	ref, _ := ctx.Value(refKey{}).(string)
	return ref, receipt.CheckRef(ref)
}

func (x *execution) readRef(ctx context.Context) (err error) {
	x.ref, err = Ref(ctx)
	return err
}
