package app

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/rows"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// BatchOptions describe many calls of one function.
type BatchOptions struct {
	Name   string    // of the rows' file, for messages
	Rows   io.Reader // JSON Lines or CSV
	Output io.Writer // gets a line for each row, in order
	Rates  []string  // SERVICE=N/s
	Resume bool
	// Progress, if set, is told now and then how many rows a step is done with.
	Progress func(step string, done, total int)
}

// A batchRun is one batch, from its rows to its output.
type batchRun struct {
	*Caller
	BatchOptions
	call   *call
	engine engine.Batch
	tables []*rows.Table
	saver  saver
	// delivered has the result of each row whose files are in the output folder.
	delivered *rows.Table
	// inputs has for each row "=" and its canonical input, or "!" and why it is bad.
	inputs    *rows.Table
	rows, bad int
	key       digest.Digest // of the function, its routes and the rows
}

// Batch calls the function for each row. If only some rows fail, the others'
// lines are still written, and the error counts the failures.
func (c *Caller) Batch(ctx context.Context, opts BatchOptions) (*receipt.Receipt, error) {
	defer c.flushLog()
	b := &batchRun{Caller: c, BatchOptions: opts, call: c.newCall(),
		engine: engine.Batch{Function: c.function, Timing: c.timing, Waiting: c.explainWait}}
	defer b.call.close()
	defer b.closeTables()
	if c.Gated() {
		return nil, fault.Refused("behind %s, a function can be called on only one input at a time", c.gate.name())
	}
	if err := b.plan(); err != nil {
		return nil, err
	}
	if err := b.load(ctx); err != nil {
		return nil, c.turnAway(ctx, err)
	}
	lock, err := store.LockContext(ctx, b.log.notice, b.stateDir(), "the same batch")
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Remove() }() // or prune will
	runs, err := c.begin(ctx, b.call)
	if err != nil {
		return nil, c.turnAway(ctx, err)
	}
	if err := b.openState(); err != nil {
		return nil, err
	}
	// The files that steps make are saved with the results that name them.
	defer func(scratch *store.Scratch) { b.call.scratch = scratch }(b.call.scratch)
	if b.makesFiles() {
		b.call.scratch = &store.Scratch{Dir: b.filesDir()}
	}
	b.estimate()
	ctx, stop := b.whileEndorsed(ctx)
	defer stop(nil)
	started := time.Now()
	outcomes, err := b.run(ctx, runs)
	if err == nil {
		err = b.write(ctx)
	}
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, fault.ErrRefused) {
		err = fmt.Errorf("the batch was stopped: %w", cause)
	}
	if err == nil || errors.Is(err, errRowsFailed) {
		b.closeTables()
		err = errors.Join(err, os.RemoveAll(b.stateDir()))
	} else {
		err = fmt.Errorf("%w; finished rows are kept, and the same command with --resume continues", err)
	}
	r := c.receipt(b.call, started, runs, outcomes, err)
	r.Rows = b.rows
	return r, err
}

// whileEndorsed returns a context that ends with the endorsement. That is
// checked before each row starts, and now and then for rows and slots that last.
func (b *batchRun) whileEndorsed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	check := func() {
		if err := b.endorsed.Recheck(); err != nil {
			stop(err)
		}
	}
	b.engine.Starting = check
	go func() {
		for ticks := time.Tick(250 * time.Millisecond); ; {
			select {
			case <-ticks:
				check()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, stop
}

func (b *batchRun) table(dir string, name any) (*rows.Table, error) {
	t, err := rows.OpenTable(filepath.Join(dir, fmt.Sprint(name)))
	if err == nil {
		b.tables = append(b.tables, t)
	}
	return t, err
}

func (b *batchRun) closeTables() {
	for _, t := range b.tables {
		t.Close()
	}
	b.tables = nil
}

// load checks every row and spills it, before any step runs.
func (b *batchRun) load(ctx context.Context) error {
	dir, err := b.call.folder()
	if err != nil {
		return err
	}
	if b.inputs, err = b.table(dir, "inputs"); err != nil {
		return err
	}
	for i := range b.engine.Steps {
		if b.engine.Steps[i].Bound, err = b.table(dir, i); err != nil {
			return err
		}
	}
	key := sha256.New()
	fmt.Fprintf(key, "cordon batch 1 %s %q\n", b.function.Identity, b.opts.Egress.Routes)
	if b.makesFiles() { // which the first form did not save
		fmt.Fprintln(key, "with files")
	}
	parser := value.Parser{Bulk: b.call.filter.Admit}
	err = rows.Read(b.Name, b.Rows, b.function.Input, b.log.notice, func(row rows.Row) error {
		var input value.Value
		if row.Err == nil {
			if input, row.Err = parser.Parse(ctx, b.function.Input, row.JSON); row.Err != nil {
				row.Err = fmt.Errorf("%s:%d: %w", b.Name, row.Line, row.Err)
			}
		}
		record := append([]byte("="), input...)
		key.Write(append(record, '\n'))
		if row.Err != nil {
			record, b.bad = []byte("!"+row.Err.Error()), b.bad+1
		}
		b.rows++
		return cmp.Or(b.inputs.Put(b.rows-1, record), b.engine.Add(ctx, input))
	})
	b.key = digest.FromSum(key.Sum(nil))
	return err
}

var errRowsFailed = errors.New("each has an error on its line")

// write writes a line for each row. Its error is errRowsFailed only if resuming would mend none.
func (b *batchRun) write(ctx context.Context) error {
	out := bufio.NewWriterSize(b.Output, 64<<10)
	var failed, unfinished int
	var undelivered error
	for row := range b.rows {
		result, err := b.result(ctx, row)
		if err == nil {
			result, err = b.deliver(ctx, row, result)
			undelivered = cmp.Or(undelivered, err)
		}
		if ctx.Err() != nil {
			return fault.Failed("the batch was interrupted: %w", ctx.Err())
		}
		line := fmt.Appendf(nil, `{"ok":%s}`, result)
		if err != nil {
			if failed++; errors.Is(err, engine.ErrUnfinished) {
				unfinished++
			}
			line, _ = json.Marshal(map[string]string{"error": err.Error()})
		}
		text.BufferJSON(out, line)
	}
	rows := text.Count(b.rows, "row")
	switch err := out.Flush(); {
	case err != nil || failed == 0:
		return err
	case undelivered != nil && b.makesFiles():
		return fmt.Errorf("%w; the steps' files are in %s", undelivered, b.filesDir())
	case undelivered != nil || b.saver.err() != nil:
		return cmp.Or(undelivered, b.saver.err())
	case unfinished > 0:
		return fault.Failed("%d of %s did not finish, for want of disk space or of time in a step's slot (a lower --rate or more --jobs gives more)", unfinished, rows)
	}
	return fault.Failed("%d of %s failed; %w", failed, rows, errRowsFailed)
}

// deliver copies out a row's files, unless they are still where an earlier run of the batch put them.
func (b *batchRun) deliver(ctx context.Context, row int, result value.Value) (value.Value, error) {
	t := b.function.Type.Result
	if !files.In(t) {
		return result, nil
	}
	if earlier, _ := b.delivered.Get(row); earlier != nil {
		if _, err := files.Rename(ctx, t, earlier, func(_ value.Kind, _, path string) (string, error) {
			_, err := os.Lstat(path)
			return path, err
		}); err == nil {
			return earlier, nil
		}
	}
	result, err := b.out().Deliver(ctx, t, result)
	if err == nil {
		_ = b.delivered.Put(row, result) // without it, resuming only makes a second copy
	}
	return result, err
}

func (b *batchRun) result(ctx context.Context, row int) (value.Value, error) {
	record, err := b.inputs.Get(row)
	switch {
	case record == nil:
		return nil, cmp.Or(err, errors.New("the row's scratch copy was damaged"))
	case record[0] == '!':
		return nil, errors.New(string(record[1:]))
	}
	return b.engine.Result(ctx, row, record[1:])
}
