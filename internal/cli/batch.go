package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode"

	"github.com/spf13/pflag"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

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
	flags.BoolVar(&f.RetryFailed, "retry-failed", false, "with --each, repeat only the steps that failed last time, and those that read them")
	flags.StringArrayVar(&f.Keep, "keep", nil, "with --each, copy each row's cell of `COLUMN` to its result")
	flags.StringVar(&f.Format, "output", "", "with --each, write the results as `FORMAT`: jsonl (the default) or csv")
	flags.StringVar(&f.Encoding, "encoding", "", "with --each, read a file that is not UTF-8 as `NAME`, such as windows-1252")
}

func (f *callFlags) checkBatch() error {
	if f.batch.each == "" && (f.batch.Resume || f.batch.Rates != nil) {
		return fault.Invalid("--rate and --resume go with --each")
	}
	if b := f.batch; b.each == "" && (b.RetryFailed || b.Keep != nil || b.Format != "" || b.Encoding != "") {
		return fault.Invalid("--keep, --output, --encoding and --retry-failed go with --each")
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
	if opts.Format == "csv" && isTerminal(os.Stdout) { // kept cells are written as they are
		opts.Output = transform.NewWriter(opts.Output, runes.Map(harmless))
	}
	if isTerminal(os.Stdin) && isTerminal(os.Stderr) {
		opts.StartOver = confirm
	}
	r, err := function.CallEach(ctx, opts)
	return errors.Join(err, f.receipt.write(r))
}

// harmless replaces a character that a terminal would obey.
func harmless(r rune) rune {
	if unicode.IsControl(r) && r != '\t' && r != '\r' && r != '\n' {
		return unicode.ReplacementChar
	}
	return r
}

// withProgress returns a Sink that also shows a batch's progress: as one line that is
// redrawn on a terminal, and elsewhere as a line within the first second and then every five.
func withProgress() event.Sink {
	onTerminal, toFile := isTerminal(os.Stderr), isRegular(os.Stdout)
	due, drawn, paces := time.Now().Add(750*time.Millisecond), false, map[string]*pace{}
	return func(e event.Event) {
		if drawn {
			fmt.Fprint(os.Stderr, "\x1b[K")
			drawn = false
		}
		if e.Kind != event.Progress {
			show(e)
			return
		}
		if e.Step == "" && e.Total > 0 && !toFile { // it would be drawn over the results
			return
		}
		line, now := e.String(), time.Now()
		if e.Total > 0 {
			if paces[e.Step] == nil {
				paces[e.Step] = new(pace)
			}
			line += paces[e.Step].estimate(now, e.Done, e.Total)
		}
		switch {
		case onTerminal && e.Done != e.Total:
			fmt.Fprint(os.Stderr, line, "\r")
			drawn = true
		case !onTerminal && now.After(due):
			due = now.Add(5 * time.Second)
			fmt.Fprintln(os.Stderr, line)
		}
	}
}

// A pace measures a rate over the last 10 to 20 seconds, so that the rows
// which a resumed batch passes over soon stop counting.
type pace struct{ older, newer mark }

type mark struct {
	at   time.Time
	done int
}

func (p *pace) estimate(now time.Time, done, total int) string {
	if now.Sub(p.newer.at) > 10*time.Second {
		p.older, p.newer = cmp.Or(p.newer, mark{now, done}), mark{now, done}
	}
	if done <= p.older.done || done == total {
		return ""
	}
	rate := float64(done-p.older.done) / now.Sub(p.older.at).Seconds()
	left := time.Duration(float64(total-done) / rate * float64(time.Second))
	return fmt.Sprintf(", %.1f a second, about %v left", rate, left.Round(time.Second))
}
