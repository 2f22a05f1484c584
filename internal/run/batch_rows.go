package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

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
	if b.inputs, err = rows.NewSpool(filepath.Join(dir, "inputs")); err != nil {
		return err
	}
	b.onClose(b.inputs.Close)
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
	source := rows.Source{Name: b.Name, Rows: b.Rows, Encoding: b.Encoding, Keep: b.Keep}
	err = rows.Read(source, b.plan.Function.Input, b.say.Notice, func(row rows.Row) error {
		var input value.Value
		if row.Err == nil {
			input, row.Err = parser.Parse(ctx, b.plan.Function.Input, row.JSON)
		}
		key.Write(slices.Concat([]byte("="), input, []byte("\n")))
		if row.JSON = input; row.Err != nil {
			b.bad++
		}
		b.count++
		b.tell("", b.count, 0)
		return cmp.Or(b.inputs.Add(row), b.engine.Add(ctx, input))
	})
	b.key = digest.FromSum(key.Sum(nil))
	return cmp.Or(err, b.inputs.Finish())
}

var errRowsFailed = errors.New("each has an error on its line")

// write writes a line for each row. Its error is errRowsFailed only if resuming would mend none.
func (b *Batch) write(ctx context.Context, pass release.Pass) error {
	var failed, unfinished int
	var first, undelivered error
	b.writer.Begin()
	for i := range b.count {
		row, err := b.inputs.Next()
		if err != nil {
			return err
		}
		var result value.Value
		if err = row.Err; err == nil {
			result, err = b.engine.Result(ctx, i, row.JSON)
		}
		if err == nil {
			result, err = b.deliverRow(ctx, pass, i, result)
			undelivered = cmp.Or(undelivered, err)
		}
		if ctx.Err() != nil {
			return fault.Failed("the batch was interrupted: %w", ctx.Err())
		}
		if err != nil {
			if failed++; errors.Is(err, engine.ErrUnfinished) {
				unfinished++
			}
			err = fmt.Errorf("%s:%d: %w", b.Name, row.Line, err)
			first = cmp.Or(first, err)
		}
		b.writer.Write(row.Kept, result, err)
		b.tell("", i+1, b.count)
	}
	rows := text.Count(b.count, "row")
	switch err := b.writer.Flush(); {
	case err != nil || failed == 0:
		return err
	case undelivered != nil && b.makesFiles():
		return fmt.Errorf("%w; the steps' files are in %s", undelivered, b.filesDir())
	case undelivered != nil || b.saver.err() != nil:
		return cmp.Or(undelivered, b.saver.err())
	case unfinished > 0:
		return fault.Failed("%d of %s did not finish, for want of disk space or of time in a step's slot (a lower --rate or more --jobs gives more)", unfinished, rows)
	}
	return fault.Failed("%d of %s failed; %w, and the first is %.500s", failed, rows, errRowsFailed, first.Error())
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
