package app

import (
	"bufio"
	"context"
	"errors"
	"os"

	"example.com/cordon/internal/author"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/value"
)

// Build makes a bundle of the project in dir.
func (a *App) Build(ctx context.Context, dir string) (*Bundle, error) {
	b, err := author.Build(ctx, dir, author.Tools{Wasm: func(ctx context.Context, source []byte) ([]byte, error) {
		cfg, err := a.wasm()
		if err != nil {
			return nil, err
		}
		found, err := client.Describe(ctx, cfg, source)
		return found.Binary, err
	}, Export: func(ctx context.Context, binary []byte, name string) (string, value.Func, error) {
		cfg, err := a.wasm()
		if err != nil {
			return "", value.Func{}, err
		}
		return client.Export(ctx, cfg, binary, name)
	}, Image: a.pinImage(dir), Notice: a.log.notice})
	if err != nil {
		return nil, err
	}
	return analyze(b)
}

// Save writes the bundle to path, whole or not at all.
func (b *Bundle) Save(path string) error {
	if err := CheckWritable(path); err != nil {
		return err
	}
	return store.Write(path, 0o644, func(f *os.File) error {
		w := bufio.NewWriter(f)
		return errors.Join(b.content.Write(w), w.Flush())
	})
}

// CheckWritable refuses a path that could not be saved to, before any work is done for it.
func CheckWritable(path string) error {
	trial := errors.New("trial")
	if err := store.Write(path, 0o600, func(*os.File) error { return trial }); !errors.Is(err, trial) {
		return fault.Invalid("%w", err)
	}
	return nil
}
