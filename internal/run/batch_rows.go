package run

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/rows"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// load checks every row and spills it, before any step runs.
func (b *Batch) load(ctx context.Context) error {
	dir, err := b.space.Folder()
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
	fmt.Fprintf(key, "cordon batch 1 %s %q\n", b.plan.Function.Identity, b.Routes)
	if b.makesFiles() { // which the first form did not save
		fmt.Fprintln(key, "with files")
	}
	if b.pseudonymKey != nil { // or saved rows would mix the pseudonyms of two keys
		fmt.Fprintln(key, "with pseudonyms", digest.Of(b.pseudonymKey))
	}
	if b.stores != nil { // saved rows have what was in them, and the identity covers all else of their records
		fmt.Fprintln(key, "with stores", b.plan.Endorsed.Signer())
	}
	parser := value.Parser{Bulk: b.space.Filter.Admit}
	err = rows.Read(b.Name, b.Rows, b.plan.Function.Input, b.say.Notice, func(row rows.Row) error {
		var input value.Value
		if row.Err == nil {
			if input, row.Err = parser.Parse(ctx, b.plan.Function.Input, row.JSON); row.Err != nil {
				row.Err = fmt.Errorf("%s:%d: %w", b.Name, row.Line, row.Err)
			}
		}
		record := append([]byte("="), input...)
		key.Write(append(record, '\n'))
		if row.Err != nil {
			record, b.bad = []byte("!"+row.Err.Error()), b.bad+1
		}
		b.count++
		return cmp.Or(b.inputs.Put(b.count-1, record), b.engine.Add(ctx, input))
	})
	b.key = digest.FromSum(key.Sum(nil))
	return err
}

var errRowsFailed = errors.New("each has an error on its line")

// write writes a line for each row. Its error is errRowsFailed only if resuming would mend none.
func (b *Batch) write(ctx context.Context, pass release.Pass) error {
	out := bufio.NewWriterSize(b.Output, 64<<10)
	var failed, unfinished int
	var undelivered error
	for row := range b.count {
		result, err := b.result(ctx, row)
		if err == nil {
			result, err = b.deliverRow(ctx, pass, row, result)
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
	rows := text.Count(b.count, "row")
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

// deliverRow copies out a row's files, unless they are still where an earlier run of the batch put them.
func (b *Batch) deliverRow(ctx context.Context, pass release.Pass, row int, result value.Value) (value.Value, error) {
	t := b.plan.Function.Type.Result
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
	result, err := pass.Deliver(ctx, b.out(), t, result)
	if err == nil {
		_ = b.delivered.Put(row, result) // without it, resuming only makes a second copy
	}
	return result, err
}

func (b *Batch) result(ctx context.Context, row int) (value.Value, error) {
	record, err := b.inputs.Get(row)
	switch {
	case record == nil:
		return nil, cmp.Or(err, errors.New("the row's scratch copy was damaged"))
	case record[0] == '!':
		return nil, errors.New(string(record[1:]))
	}
	return b.engine.Result(ctx, row, record[1:])
}
