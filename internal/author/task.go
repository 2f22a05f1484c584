package author

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/text"
)

const wasmMagic = "\x00asm"

func (b *builder) task(ctx context.Context, n *node) contract.Task {
	if isVM(n) {
		return b.vmTask(ctx, n)
	}
	keys := b.settings(n, "wasm", "signature", "export", "services", "timeout", "memory", "max-requests", "max-output")
	t := contract.Task{Kind: contract.Program, Services: b.set(keys["services"])}
	t.Limits = b.limits(keys, contract.DefaultLimits(t.Kind, len(t.Services) > 0))
	t.Wasm = b.module(ctx, b.need(n, "wasm", "task.wasm"))
	switch signature := keys["signature"]; {
	case wire.IsComponent(b.blobs[t.Wasm]):
		found := b.export(ctx, n, t.Wasm)
		t.Kind, t.Export, t.Type = contract.Component, found.name, found.typ
	case keys["export"] != nil:
		b.fail(keys["export"], "export is for a component, and this is a program: remove it, or name a WIT function with signature")
	case signature != nil:
		t.Type = b.signature(signature, b.text(signature))
	default:
		t.Type = b.signature(n, n.name)
	}
	return t
}

func (b *builder) limits(keys map[string]*node, defaults contract.Limits) contract.Limits {
	return contract.Limits{
		Timeout:     b.duration(keys["timeout"], defaults.Timeout),
		Memory:      b.size(keys["memory"], defaults.Memory),
		MaxRequests: b.count(keys["max-requests"], defaults.MaxRequests),
		MaxOutput:   b.size(keys["max-output"], defaults.MaxOutput),
	}
}

// module adds the WebAssembly file that n names to the blobs, once however
// many tasks name it.
func (b *builder) module(ctx context.Context, n *node) digest.Digest {
	path := b.path(n)
	if d, ok := b.modules[path]; ok || b.err != nil {
		return d
	}
	source, err := b.readModule(path)
	if errors.Is(err, fs.ErrNotExist) {
		b.fail(n, "%s does not exist: compile the task first, or correct the path", text.Escape(path))
	} else if err != nil {
		b.fail(n, "%w", err)
	}
	if b.err != nil {
		return ""
	}
	binary, err := b.tools.Wasm(ctx, source)
	if err != nil {
		b.fail(n, "%s: %w", text.Escape(path), err)
		return ""
	}
	d := digest.Of(binary)
	b.modules[path], b.blobs[d] = d, binary
	return d
}

// checkSize refuses a blob for which the bundle has no room, before it is read.
func (b *builder) checkSize(size int64) error {
	if size > bundle.MaxBlob {
		return fmt.Errorf("larger than the limit of %s", text.Size(bundle.MaxBlob))
	}
	for _, blob := range b.blobs {
		size += int64(len(blob))
	}
	if size > bundle.MaxSize {
		return fmt.Errorf("too large for the rest of the bundle's limit of %s", text.Size(bundle.MaxSize))
	}
	return nil
}

// readModule returns a binary as it is, and the text format as UTF-8.
func (b *builder) readModule(path string) ([]byte, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	name := text.Escape(path)
	if err := b.checkSize(info.Size()); err != nil {
		return nil, fmt.Errorf("%s is %w", name, err)
	}
	magic := make([]byte, len(wasmMagic))
	switch _, err := f.ReadAt(magic, 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case string(magic) == wasmMagic:
		source := make([]byte, info.Size())
		_, err := io.ReadFull(f, source)
		return source, err
	case filepath.Ext(path) == ".wasm":
		return nil, fmt.Errorf("%s is not WebAssembly: build Go with GOOS=wasip1 GOARCH=wasm, and name the text format .wat", name)
	}
	return text.Read(name, f, bundle.MaxBlob)
}
