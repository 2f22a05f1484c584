// Package client runs WebAssembly tasks in cordon-wasm, a confined child that
// it measures first and treats as hostile afterwards. It does not link Wasmtime.
package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// Limits on the compiler.
const (
	compileTime   = 2 * time.Minute
	compileMemory = 4 << 30
)

const cacheKind = "native"

// Config says where the executor and its cache are.
type Config struct {
	Executor string // the path of cordon-wasm
	Cache    *store.Cache
	MaxIdle  int64 // in the whole process; past it, each pool keeps only one
	// Quick has programs compiled several times as fast, to slower code that is cached apart.
	// It is for an author's tests, and never for a caller's data.
	Quick bool
	// Progress, if set, is told of a compile that takes long.
	Progress func(format string, args ...any)
}

// quick reports whether a task of this kind gets the quick compiler. That is kept to
// the one platform where it has been tried and the executor is confined.
func (cfg Config) quick(kind contract.Kind) bool {
	return cfg.Quick && kind == contract.Program && runtime.GOOS == "linux" && runtime.GOARCH == "amd64"
}

// key returns where the cache has the native code of a binary.
func (cfg Config) key(kind contract.Kind, wasm digest.Digest) digest.Digest {
	if cfg.quick(kind) {
		return digest.Of([]byte("quick " + cacheKey(wasm)))
	}
	return cacheKey(wasm)
}

func kindOf(binary []byte) contract.Kind {
	if wire.IsComponent(binary) {
		return contract.Component
	}
	return contract.Program
}

// A Description is what a task's source turned out to be.
type Description struct {
	Binary []byte
	Kind   contract.Kind
}

// Describe turns a binary or UTF-8 WebAssembly text into a checked binary. A
// flaw in the source is an error of class fault.ErrInvalid. With a cache, the
// native code is kept for the first call.
func Describe(ctx context.Context, cfg Config, source []byte) (Description, error) {
	if !bytes.HasPrefix(source, []byte("\x00asm")) {
		var binary bytes.Buffer
		if err := translate(ctx, cfg, wire.Assemble, source, &binary); err != nil {
			return Description{}, err
		}
		source = binary.Bytes()
	}
	compile := func(w io.Writer) error { return translate(ctx, cfg, wire.Compile, source, w) }
	var err error
	if cfg.Cache == nil {
		err = compile(io.Discard)
	} else {
		var entry *store.Entry
		if entry, err = cfg.Cache.Until(ctx).Get(cacheKind, cfg.key(kindOf(source), digest.Of(source)), compile); err == nil {
			err = entry.File.Close()
		}
	}
	if err != nil {
		return Description{}, err
	}
	return Description{Binary: source, Kind: kindOf(source)}, nil
}

// cacheKey leaves out the CPU's features: Wasmtime checks those as it loads.
func cacheKey(wasm digest.Digest) digest.Digest {
	return digest.Of(fmt.Appendf(nil, "%s %d %s/%s", wasm, wire.Version, runtime.GOOS, runtime.GOARCH))
}

// translate has an executor of its own assemble or compile source. That
// executor has no certificate and runs nothing, so its output may be cached.
func translate(ctx context.Context, cfg Config, how wire.Kind, source []byte, w io.Writer) error {
	if len(source) > wire.MaxBinary {
		return fault.Invalid("the code is larger than the limit of %s", text.Size(wire.MaxBinary))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, compileTime, fault.Invalid("compiling took more than %v", compileTime))
	defer cancel()
	p, err := start(ctx, cfg.Executor, compileMemory)
	if err != nil {
		return err
	}
	defer p.close()
	defer cfg.showProgress(len(source))()
	return p.during(ctx, nil, func() error {
		if err := cfg.chooseCompiler(p, kindOf(source)); err != nil {
			return err
		}
		if _, err := p.conn.Write(source); err != nil {
			return p.lost(err)
		}
		if err := p.conn.Send(wire.Frame{Kind: how}); err != nil {
			return p.lost(err)
		}
		for size := 0; ; {
			f, err := p.receive(wire.Data, wire.Done)
			if err != nil || f.Kind == wire.Done {
				return err
			}
			if size += len(f.Data); size > wire.MaxNative {
				return fault.Invalid("the code compiles to more than the limit of %s", text.Size(wire.MaxNative))
			}
			if _, err := w.Write(f.Data); err != nil {
				return err
			}
		}
	})
}

// chooseCompiler precedes all else that an executor is sent.
func (cfg Config) chooseCompiler(p *process, kind contract.Kind) error {
	if !cfg.quick(kind) {
		return nil
	}
	if err := p.conn.Queue(wire.Frame{Kind: wire.Quick}); err != nil {
		return p.lost(err)
	}
	return nil
}

// showProgress tells of a compile after two seconds and then every five, until stop returns.
// A small binary is slow only on a busy machine, so it gets ten seconds.
func (cfg Config) showProgress(size int) (stop func()) {
	if cfg.Progress == nil {
		return func() {}
	}
	began, wait := time.Now(), 2*time.Second
	if size < 64<<10 {
		wait = 10 * time.Second
	}
	done := make(chan struct{})
	go func() {
		for ; ; wait = 5 * time.Second {
			select {
			case done <- struct{}{}:
				return
			case <-time.After(wait):
				cfg.Progress("compiling %s of WebAssembly, %v so far; the result is cached", text.Size(int64(size)), time.Since(began).Round(time.Second))
			}
		}
	}()
	return func() { <-done }
}
