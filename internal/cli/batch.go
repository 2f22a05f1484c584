package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
)

type batchFlags struct {
	cordon.Batch
	each string
}

func (f *batchFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.each, "each", "", "call once for each row of `FILE`, JSON Lines or CSV; - is stdin")
	flags.StringArrayVar(&f.Rates, "rate", nil, "with --each, start at most N rows a second that may call a service: `SERVICE=N/s`")
	flags.BoolVar(&f.Resume, "resume", false, "with --each, continue a batch that was interrupted")
}

func (f *callFlags) checkBatch() error {
	if f.batch.each == "" && (f.batch.Resume || f.batch.Rates != nil) {
		return fault.Invalid("--rate and --resume go with --each")
	}
	if f.batch.each != "" && (f.input != "" || f.files != nil || f.Deadline != 0) {
		return fault.Invalid("--each takes the place of --input and --file, and a batch has no --deadline")
	}
	return nil
}

func (f *callFlags) callEach(ctx context.Context, function *cordon.Function) error {
	opts := f.batch.Batch
	name, rows, err := openInput(ctx, f.batch.each)
	if err != nil {
		return err
	}
	defer rows.Close()
	opts.Name, opts.Rows, opts.Output = name, rows, results(ctx)
	r, err := function.CallEach(ctx, opts)
	return errors.Join(err, f.receipt.write(r))
}

// withProgress returns a Sink that also shows a batch's progress: as one line that is
// redrawn on a terminal, and as a line every few seconds elsewhere.
func withProgress() event.Sink {
	onTerminal, last := isTerminal(os.Stderr), time.Now()
	current, began, before := "", last, 0 // the step on show, and when and where it was first seen
	return func(e event.Event) {
		if e.Kind != event.Progress {
			show(e)
			return
		}
		line := e.String()
		if e.Step != current {
			current, began, before = e.Step, time.Now(), e.Done
		} else if e.Done > before && e.Done < e.Total {
			left := time.Since(began) / time.Duration(e.Done-before) * time.Duration(e.Total-e.Done)
			line += fmt.Sprintf(", about %v left", left.Round(time.Second))
		}
		switch {
		case onTerminal && e.Done < e.Total:
			fmt.Fprint(os.Stderr, line, "\x1b[K\r")
		case onTerminal:
			fmt.Fprint(os.Stderr, "\x1b[K")
		case time.Since(last) > 5*time.Second:
			last = time.Now()
			fmt.Fprintln(os.Stderr, line)
		}
	}
}
