package run

import (
	"context"
	"errors"
	"path/filepath"

	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
)

// An Open is the work of contract.OpenFile, behind quarantine. No task runs, so the gate's VM is the only one.
type Open struct {
	File    string
	Rebuilt string // the new file's path, set by Execute
}

func (o *Open) read(context.Context, *execution) error { return nil }

func (o *Open) run(context.Context, *execution) ([]engine.Outcome, error) {
	return []engine.Outcome{}, nil
}

func (o *Open) deliver(context.Context, *execution, release.Pass, error) error {
	return errors.New("a file is opened only through quarantine")
}

func (o *Open) hold(ctx context.Context, x *execution, _ error) error {
	g := x.gate
	err := g.examineAll(ctx, nil, g.holdTree(ctx, filepath.Base(o.File), files.Made(o.File)))
	if released := x.record.Release.Released; err == nil && len(released) > 0 {
		o.Rebuilt = filepath.Join(x.plan.Out, release.ReleasedDir, released[0].Name)
		return nil
	}
	if x.record.Outcome = receipt.Failed; err != nil {
		return err
	}
	return fault.Failed("%s is held: %s", o.File, g.held.Files[len(g.held.Files)-1].Held)
}
