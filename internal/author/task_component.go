package author

import (
	"context"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/value"
)

// An exportKey is a function of a component, as a task names it.
type exportKey struct {
	wasm digest.Digest
	name string
}

// An export is that function, as the binary describes it.
type export struct {
	name string
	typ  value.Func
}

// export reads the function that a component task calls, once however many tasks do.
func (b *builder) export(ctx context.Context, task *node, wasm digest.Digest) export {
	if n := task.fields["signature"]; n != nil {
		b.fail(n, "a component's type is read from its binary: remove signature, and name the function with export")
	}
	key, at := exportKey{wasm: wasm}, task
	if n := task.fields["export"]; n != nil {
		key.name, at = b.text(n), n
	}
	found, ok := b.exports[key]
	if !ok && b.err == nil {
		var err error
		if found.name, found.typ, err = b.tools.Export(ctx, b.blobs[wasm], key.name); err != nil {
			b.fail(at, "%w", err)
		}
		b.exports[key] = found
	}
	b.grow(at, countParts(found.typ.Input())+countParts(found.typ.Result))
	return found
}
