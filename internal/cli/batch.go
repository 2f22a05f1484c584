package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/fault"
)

type batchFlags struct {
	app.BatchOptions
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

func (f *callFlags) callEach(ctx context.Context, a *app.App, caller *app.Caller) error {
	opts := f.batch.BatchOptions
	name, rows, err := openInput(ctx, f.batch.each)
	if err != nil {
		return err
	}
	defer rows.Close()
	opts.Name, opts.Rows, opts.Output, opts.Progress = name, rows, results(ctx), newProgress()
	r, err := caller.Batch(ctx, opts)
	return errors.Join(err, f.receipt.write(a, r))
}

// newProgress returns a display of one line that is redrawn on a terminal, and
// of a line every few seconds elsewhere. It never makes a row wait for it.
func newProgress() func(step string, done, total int) {
	var writing sync.Mutex
	onTerminal, last := isTerminal(os.Stderr), time.Now()
	current, began, before := "", last, 0 // the step on show, and when and where it was first seen
	return func(step string, done, total int) {
		if !writing.TryLock() {
			return
		}
		go func() {
			defer writing.Unlock()
			line := fmt.Sprintf("cordon: step %q: %d of %d rows", step, done, total)
			if step != current {
				current, began, before = step, time.Now(), done
			} else if done > before && done < total {
				left := time.Since(began) / time.Duration(done-before) * time.Duration(total-done)
				line += fmt.Sprintf(", about %v left", left.Round(time.Second))
			}
			switch {
			case onTerminal && done < total:
				fmt.Fprint(os.Stderr, line, "\x1b[K\r")
			case onTerminal:
				fmt.Fprint(os.Stderr, "\x1b[K")
			case time.Since(last) > 5*time.Second:
				last = time.Now()
				fmt.Fprintln(os.Stderr, line)
			}
		}()
	}
}
