package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/value"
)

// A spiedTable tells of each Put, and can fail.
type spiedTable struct {
	Table
	put    func(row int) error
	getErr error
}

func (t spiedTable) Put(row int, record []byte) error {
	return errors.Join(t.put(row), t.Table.Put(row, record))
}

func (t spiedTable) Get(row int) ([]byte, error) {
	record, _ := t.Table.Get(row)
	return record, t.getErr
}

func TestARetryForgetsFailedStepsAndTheirReaders(t *testing.T) {
	from := func(path string) ct.Arg { return arg(path, ct.String) }
	spec := ct.Spec(input, ct.Arg{}, passes("a", name), passes("b", from("a")), passes("c", from("b")), passes("d", name), ct.Put("p", "s", from("a"), name))
	for records, want := range map[string]string{ // of a, b, c, d and p; a space is none
		"=====": "", "-----": "", "     ": "", "!--=-": "a b c p", "!====": "a b c", "=!-==": "b c", "===!=": "d", "====!": "p", "!  =!": "a p",
	} {
		b := newBatch(t, newCall(t, spec, nil), 1, 0, rowsOf(t, 2)...)
		forgotten, changed := map[string]int{}, []int(nil)
		for i, step := range b.Function.Order {
			if record := records[strings.Index("abcdp", step.Name)]; record != ' ' {
				_ = b.Steps[i].Results.Put(1, []byte{record, '1'})
			}
			b.Steps[i].Results = spiedTable{Table: b.Steps[i].Results, put: func(int) error { forgotten[step.Name] = len(forgotten) + 1; return nil }}
		}
		err := b.ForgetFailures(t.Context(), func(row int) error { changed = append(changed, row); return nil })
		got := ""
		for _, step := range []string{"a", "b", "c", "d", "p"} {
			if forgotten[step] > 0 {
				got += " " + step
			}
		}
		if want != "" {
			want = " " + want
		}
		if err != nil || got != want || (fmt.Sprint(changed) == "[1]") != (want != "") || forgotten["b"] < forgotten["c"] {
			t.Errorf("%q: forgot %v in rows %v, want%s; %v", records, forgotten, changed, want, err)
		}
	}
}

func TestARetryStopsWhenItCannotForget(t *testing.T) {
	broken := func(int) error { return io.ErrClosedPipe }
	for _, what := range []string{"finished", "get", "put", "changing", "context"} {
		b := newBatch(t, newCall(t, twoServices(""), nil), 1, 0, rowsOf(t, 1)...)
		results, changing, want := b.Steps[0].Results, func(int) error { return nil }, io.ErrClosedPipe
		_ = results.Put(0, []byte("!:"))
		_ = results.Put(1, []byte("!:")) // of no row
		ctx, cancel := context.WithCancel(t.Context())
		switch what {
		case "finished":
			b.Finished = spiedTable{Table: b.Finished, put: broken}
		case "get":
			b.Steps[0].Results = spiedTable{Table: results, getErr: want}
		case "put":
			b.Steps[0].Results = spiedTable{Table: results, put: broken}
		case "changing":
			changing = broken
		default:
			cancel()
			want = context.Canceled
		}
		if err := b.ForgetFailures(ctx, changing); !errors.Is(err, want) || results.Has(0) != (what != "put") {
			t.Errorf("%s: %v", what, err)
		}
		cancel()
	}
}

func TestARetryTakesTheSameTimeWhateverFailed(t *testing.T) {
	for _, first := range []body{echo, fail} {
		synctest.Test(t, func(t *testing.T) {
			var arrival time.Time
			b := newBatch(t, newCall(t, twoServices(""), map[string]body{"a": first, "b": func(ctx context.Context, args []value.Value) (value.Value, error) {
				arrival = time.Now()
				return fail(ctx, args)
			}}), 1, 0, rowsOf(t, 2)...)
			_, _ = b.Run(t.Context())
			_ = b.Steps[0].Results.Put(2, []byte("!:")) // of no row
			err := b.ForgetFailures(t.Context(), func(int) error { return nil })
			start := time.Now()
			if _, _ = b.Run(t.Context()); err != nil || arrival.Sub(start) != b.Slot(0) || !b.Steps[0].Results.Has(2) {
				t.Errorf("the second service was called after %v, not %v; %v", arrival.Sub(start), b.Slot(0), err)
			}
		})
	}
}
