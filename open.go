package cordon

import (
	"context"
	"os"
	"path/filepath"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/run"
)

// OpenFile rebuilds a suspicious PDF, picture or text file in quarantine, and
// returns the new file's path. Without opts.Out, that is in a new folder beside the file.
func OpenFile(ctx context.Context, cfg Config, file string, opts Options) (string, *Receipt, error) {
	h, err := cfg.host()
	if err != nil {
		return "", nil, err
	}
	if info, err := os.Stat(file); err != nil {
		return "", nil, fault.Invalid("%w", err)
	} else if !info.Mode().IsRegular() {
		return "", nil, fault.Invalid("%s is not a file", file)
	}
	if dir := filepath.Dir(file); opts.Out == "" {
		name, err := new(files.Namer).Place("", filepath.Base(file)+".opened", func(name string) error { return os.Mkdir(filepath.Join(dir, name), 0o777) })
		if err != nil {
			return "", nil, fault.Invalid("cannot make a folder beside the file: %w; name one with --out", err)
		}
		opts.Out = filepath.Join(dir, name)
		defer os.Remove(opts.Out) // only if it is still empty
	}
	work := &run.Open{File: file}
	r, err := execute(ctx, h, cfg.Journal, contract.OpenFile(), opts, func(r *plan.Request) { r.Quarantine, r.Screen = true, false }, work)
	return work.Rebuilt, r, err
}
