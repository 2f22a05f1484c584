package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/rows"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/value"
)

func row(x any) string { return fmt.Sprintf(`{"x":"%v","y":""}`, x) }

func rowsOf(lines ...string) *Batch {
	return &Batch{Name: "rows", Rows: strings.NewReader(strings.Join(lines, "\n"))}
}

// batch runs b on these rows, and returns its output too.
func (w *world) batch(b *Batch, lines ...string) (*receipt.Receipt, string, error) {
	w.Helper()
	var out strings.Builder
	if b.Name, b.Rows = "rows", rowsOf(lines...).Rows; b.Output == nil {
		b.Output = &out
	}
	r, err := w.execute(b)
	if b.delivered != nil {
		if _, err := b.delivered.Get(0); !errors.Is(err, os.ErrClosed) {
			w.Errorf("a table is left open: %v", err)
		}
	}
	if b.inputs != nil && b.inputs.Line(0) != 0 {
		w.Errorf("the spool is left open")
	}
	w.equal(w.glob("home/batches/*.lock"), []string{})
	return r, out.String(), err
}

// stateOf is where every release has kept the state of a batch of one row.
func (w *world) stateOf(files, row string) string {
	key := fmt.Sprintf("cordon batch 1 %s []\n%s=%s\n", w.Plan.Function.Identity, files, row)
	return filepath.Join(w.Host.Batches(), digest.Of([]byte(key)).Hex())
}

var brokenPipe = writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE })

func TestABatchWritesALineForEachRow(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		w.load(oneStep())
		w.tasks["a"].do = func(_ context.Context, job sandbox.Job) (value.Value, error) {
			if write(job.Log, "."); string(job.Args[0]) == `"fail"` {
				return nil, errChose
			}
			return job.Args[0], nil
		}
		r, out, err := w.batch(&Batch{}, row(1), `{"x":1}`, row("fail"), `{`, row(5))
		w.is(err, fault.ErrFailed, "3 of 5 rows failed", "the first is rows:2: ", "!--resume")
		lines := strings.Split(out, "\n")
		w.equal([]any{lines[0], lines[4], r.Rows, r.Outcome}, `[{"ok":"1"} {"ok":"5"} 5 failed]`)
		w.has(lines[1], `{"error":"rows:2: `)
		w.has(lines[2], `{"error":"rows:3: step`, "CHOSEN")
		w.has(w.said(), "5 rows (2 bad); estimate", "[a] rows:1: .\n[a] rows:3: .\n[a] rows:5: .\n", "!at once", "!went on", "!starting over")
		_, out, _ = w.batch(&Batch{}, "x,y", `a"b,c`)
		w.has(out, "rows:2: a stray or unclosed quote")
		w.is(w.turnedAway(rowsOf("[{}]"), "JSON array"), fault.ErrInvalid)
	})
	in(t, func(w *world) {
		w.request.Jobs = 24
		w.load(optional())
		w.tasks["a"].fails(errChose)
		r, out, err := w.batch(&Batch{}, row(1))
		w.equal([]any{out, r.Outcome, err}, "[{\"ok\":null}\n ok <nil>]")
		w.has(w.said(), "went on without it", "runs 2 rows at once, not 24", "!bad")
	})
	in(t, func(w *world) {
		w.request.Screen = true
		w.load(oneStep())
		w.is(w.turnedAway(rowsOf(row(1)), "one input at a time"), fault.ErrRefused)
	})
}

func TestABatchResumes(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		_, _, err := w.batch(&Batch{Resume: true}, row(1))
		w.is(err, fault.ErrInvalid, "nothing to resume")
		for runs := 1; runs <= 2; runs++ {
			r, _, err := w.batch(&Batch{Output: brokenPipe}, row(1))
			w.is(err, syscall.EPIPE, "--resume")
			w.equal([]any{r.Outcome, w.count("seal"), strings.Count(w.said(), "starting over")}, []any{receipt.Failed, runs, runs - 1})
			w.equal(w.glob("home/batches/*"), []string{w.stateOf("", row(1))})
		}
		_, out, err := w.batch(&Batch{Resume: true}, row(1))
		w.equal([]any{out, err, w.count("seal")}, "[{\"ok\":\"1\"}\n <nil> 2]")

		w.tasks["a"].fails(syscall.ENOSPC)
		_, _, err = w.batch(&Batch{}, row(2))
		w.is(err, fault.ErrFailed, "1 of 1 row did not finish", "--resume")
		w.tasks["a"].fails(errChose)
		_, _, err = w.batch(&Batch{Output: brokenPipe}, row(3))
		w.is(err, syscall.EPIPE, "--resume")

		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.cancel() })
		_, out, err = w.batch(&Batch{}, row(4))
		w.is(err, context.Canceled, "interrupted", "--resume", "!stopped")
		w.equal(out, "")
	})
	in(t, func(w *world) { // interrupted while it writes
		w.load(oneStep())
		long := row(strings.Repeat("x", 64<<10))
		_, _, err := w.batch(&Batch{Output: writerFunc(func(p []byte) (int, error) { w.cancel(); return len(p), nil })}, long, long)
		w.is(err, context.Canceled, "interrupted", "--resume")
	})
}

func TestABatchThatCannotKeepItsStateRunsNothing(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		state := w.stateOf("", row(1))
		for _, name := range []string{"files", "0.index/x", "finished.index/x", "delivered-" + digest.Of([]byte(w.Plan.Out)).Hex() + ".index/x"} {
			w.put(filepath.Join(state, name), "")
			b := rowsOf(row(1))
			b.RetryFailed = true
			_ = w.turnedAway(b, "directory")
			w.must(os.RemoveAll(state))
		}
		lock, err := store.Lock(state, "")
		w.must(err)
		time.AfterFunc(2*time.Second, w.cancel)
		w.is(w.turnedAway(rowsOf(row(1))), context.Canceled)
		w.has(w.said(), "the same batch")
		w.must(lock.Remove())
	})
	in(t, func(w *world) {
		w.load(oneStep())
		w.put(w.Host.Scratch(), "")
		_ = w.turnedAway(rowsOf(row(1)), "scratch")
	})
}

func TestABatchSaysWhatItLost(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		b := new(Batch)
		w.tasks["a"].first(func(context.Context, sandbox.Job) { b.engine.Steps[0].Results.(savedTable).Table.(*rows.Table).Close() })
		_, _, err := w.batch(b, row(1))
		w.is(err, os.ErrClosed, "cannot save", "--resume")

		b = new(Batch)
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.must(os.Truncate(w.glob("cache/scratch/*/*/inputs.data")[0], 0)) })
		_, _, err = w.batch(b, row(2))
		w.has(err, "scratch copy was damaged", "--resume")
	})
}

func TestNothingIsSavedAfterARecordIsLost(t *testing.T) {
	var s saver
	open := func() (savedTable, *rows.Table) {
		table, err := rows.OpenTable(filepath.Join(t.TempDir(), "0"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { table.Close() })
		return savedTable{table, &s}, table
	}
	first, broken := open()
	later, _ := open()
	if err := errors.Join(later.Put(0, []byte("=1")), s.err(), broken.Close()); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{first.Put(1, []byte("=2")), later.Put(1, []byte("-")), s.err()} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
	kept, _ := later.Get(0)
	if refused, _ := later.Get(1); string(kept) != "=1" || refused != nil {
		t.Errorf("the table has %q and %q", kept, refused)
	}
}

func TestABatchDeliversEachFileOnce(t *testing.T) {
	in(t, func(w *world) {
		w.load(yields(fileType))
		a := w.tasks["a"]
		a.do = func(context.Context, sandbox.Job) (value.Value, error) { return value.Value(a.file("f", "work")), nil }
		w.must(os.Remove(w.Plan.Out))
		_, _, err := w.batch(&Batch{}, row(1))
		w.is(err, os.ErrNotExist, "the steps' files are in "+w.stateOf("with files\n", row(1)))
		w.must(os.Mkdir(w.Plan.Out, 0o700))
		for _, remove := range []bool{false, false, true} {
			if remove {
				w.must(os.Remove(w.path("out/f")))
			}
			_, _, err = w.batch(&Batch{Resume: true, Output: brokenPipe}, row(1))
			w.is(err, syscall.EPIPE)
			w.equal([]any{w.contents("out/*"), w.count("seal")}, "[work 1]")
		}
		a.fails(errChose)
		_, _, err = w.batch(&Batch{}, row(2))
		w.is(err, errRowsFailed)
	})
	in(t, func(w *world) { // no step made the file
		w.load(ct.Spec(ct.Of(value.Record, "x", fileType), ct.Arg{Path: "x", Type: fileType}))
		w.must(os.Remove(w.Plan.Out))
		_, _, err := w.batch(&Batch{}, `{"x":`+quote(w.put(w.path("given"), ""))+`}`)
		w.is(err, os.ErrNotExist, "--resume", "!the steps' files")
	})
	in(t, func(w *world) { // scratch space that no result names is not kept
		w.load(oneStep())
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.tasks["a"].file("f", "") })
		_, _, _ = w.batch(&Batch{Output: brokenPipe}, row(1))
		w.equal([]any{w.glob("home/batches/*/files/*"), w.contents("home/batches/*/delivered-*.data")}, "[[] ]")
	})
}

func TestABatchEndsWithItsEndorsement(t *testing.T) {
	for _, lasts := range []bool{false, true} {
		in(t, func(w *world) {
			w.request.Jobs = 1
			w.load(oneStep())
			w.tasks["a"].first(func(ctx context.Context, _ sandbox.Job) {
				if w.revoke(); lasts {
					<-ctx.Done()
				}
			})
			began := time.Now()
			_, _, err := w.batch(&Batch{}, row(1), row(2))
			w.is(err, fault.ErrRefused, "the batch was stopped", "revoked", "--resume")
			w.equal([]any{w.count("seal"), time.Since(began) < ct.Timeout}, "[1 true]")
		})
	}
}

func TestProgressIsShownAFewTimesASecond(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		w.load(oneStep())
		w.tasks["a"].first(func(context.Context, sandbox.Job) { time.Sleep(100 * time.Millisecond) })
		_, _, err := w.batch(&Batch{}, slices.Repeat([]string{xy}, 6)...)
		w.must(err)
		var done []int
		for _, e := range w.events {
			if e.Kind == event.Progress && e.Step != "" {
				done = append(done, e.Done)
			}
		}
		w.equal(done, "[2 4 6]")
		w.has(w.said(), "read 1 row\n", "!read 2", "wrote 6 of 6 rows")
	})
}

func TestTheEstimateCountsPaddingAndRates(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		paddedOffline := function(reads("a", "x", ""), reads("b", "y", "two"), reads("c", "a", "one"))
		for _, c := range []struct {
			timeout time.Duration
			online  bool
			rates   map[string]float64
			words   []string
		}{
			{time.Second, true, nil, []string{"from 2s, up to 7s", "!--rate"}},
			{time.Minute/2 - 125*time.Millisecond, true, nil, []string{"from 1m0s", "!--rate"}},
			{time.Minute, true, nil, []string{"from 2m0s", "--rate one.example=N/s"}},
			{time.Minute, true, map[string]float64{"http://one.example": 1, "http://two.example": 0.1}, []string{"from 1m11s", "!--rate"}},
			{time.Minute, false, nil, []string{"!--rate"}},
		} {
			spec := twoServices()
			if !c.online {
				spec = paddedOffline
			}
			a := spec.Tasks["a"]
			a.Limits.Timeout = c.timeout
			spec.Tasks["a"] = a
			w.load(spec)
			w.events = nil
			x, b := w.runner.begin(), rowsOf(xy)
			b.Rates = c.rates
			w.must(b.read(w.ctx, x))
			b.estimate()
			x.close()
			w.has(w.said(), c.words...)
		}
	})
}
