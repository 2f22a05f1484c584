package run

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/fault"
)

const maxRef = 256 // bytes

type refKey struct{}

// WithRef returns a context whose work has the caller's reference.
func WithRef(ctx context.Context, ref string) context.Context {
	return context.WithValue(ctx, refKey{}, ref)
}

// Ref returns the reference of ctx, or "". It fails for one that is too long or is not plain text.
func Ref(ctx context.Context) (string, error) {
	ref, _ := ctx.Value(refKey{}).(string)
	if len(ref) > maxRef {
		return "", fault.Invalid("the ref has %d bytes; give one of at most %d", len(ref), maxRef)
	}
	if !utf8.ValidString(ref) || strings.ContainsFunc(ref, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", fault.Invalid("the ref %+q is not plain text; use only letters, digits, punctuation and spaces", ref)
	}
	return ref, nil
}

func (x *execution) readRef(ctx context.Context) (err error) {
	x.ref, err = Ref(ctx)
	return err
}
