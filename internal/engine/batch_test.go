package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

type table struct {
	sync.Map
	full bool
}

func (t *table) Get(row int) ([]byte, error) {
	record, _ := t.Load(row)
	data, _ := record.([]byte)
	return data, nil
}

func (t *table) Has(row int) bool {
	record, _ := t.Get(row)
	return record != nil
}

func (t *table) Put(row int, record []byte) error {
	if t.full {
		return errors.New("disk full")
	}
	t.Store(row, record)
	return nil
}

func newBatch(t *testing.T, call Call, jobs int, rate float64, inputs ...value.Value) *Batch {
	b := &Batch{Function: call.Function, Timing: call.Timing, Finished: &table{}, PseudonymKey: testKey}
	for _, task := range call.Tasks {
		b.Steps = append(b.Steps, BatchStep{Jobs: jobs, Rate: rate, Bound: &table{}, Results: &table{},
			Open: func(int) Task { return &fakeTask{body: task.(*fakeTask).body, width: task.Width()} }})
	}
	for _, input := range inputs {
		if err := b.Add(t.Context(), input); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func TestServicesLearnNoMoreFromABatch(t *testing.T) {
	for _, rate := range []float64{0, 20} {
		run := func(t *testing.T, call Call, input value.Value) {
			other := newGenerator(1).value(call.Function.Input)
			_, _ = newBatch(t, call, 1, rate, other, input, nil, other).Run(t.Context())
		}
		if count, compared, first := leaks(t, 100, run, Padded, wholeExposure); count > 0 || compared < 100 {
			t.Errorf("rate %v: %d leaks in %d comparisons; %s", rate, count, compared, first)
		}
		if count, _, _ := leaks(t, 30, run, Open, wholeExposure); count == 0 {
			t.Errorf("rate %v: no leak was found without padding", rate)
		}
	}
}

func TestARowGivesWhatItsCallWould(t *testing.T) {
	for seed := range uint64(100) {
		g := newGenerator(seed)
		f := analyze(t, g.function())
		inputs := []value.Value{g.value(f.Input), g.value(f.Input), g.value(f.Input)}
		synctest.Test(t, func(t *testing.T) {
			call := Call{Function: f, Tasks: new(witness).hostileTasks(f), Timing: Padded}
			b := newBatch(t, call, 2, 0, inputs...)
			if _, err := b.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
			for row, input := range inputs {
				_, outcomes, want := call.on(t.Context(), input)
				if _, got := b.Result(t.Context(), row, input); (got == nil) != (want == nil) {
					t.Errorf("seed %d, row %d: got %v, want %v", seed, row, got, want)
				}
				for i, out := range outcomes {
					if got := readResult(b.Steps[i].Results, row); got.Skipped != out.Skipped || fault.CauseOf(got.Err) != fault.CauseOf(out.Err) {
						t.Errorf("seed %d, row %d, step %d: got %+v, want %+v", seed, row, i, got, out)
					}
				}
			}
		})
	}
}

func rowsOf(t *testing.T, n int) (rows []value.Value) {
	for i := range n {
		rows = append(rows, parse(t, input, fmt.Sprintf(`{"name": "%d", "yes": true, "no": false, "rows": [], "pay": "cash"}`, i)))
	}
	return rows
}

func TestAPaddedStepHasOneSlotForAllRows(t *testing.T) {
	const tail = ct.Timeout + 250*time.Millisecond
	for what, c := range map[string]struct {
		jobs             int
		rate             float64
		takes            time.Duration
		full             bool
		arrival, total   time.Duration
		failed, progress int
	}{
		"by jobs":              {jobs: 4, arrival: 5*time.Second + tail, total: 5*time.Second + tail, progress: 40},
		"by rate":              {jobs: 4, rate: 10, arrival: 2*time.Second + tail, total: 3900*time.Millisecond + tail, progress: 40},
		"too slow for a rate":  {jobs: 1, rate: 10, takes: 900 * time.Millisecond, arrival: 2*time.Second + tail, total: 3900*time.Millisecond + tail, failed: 17, progress: 24},
		"its results are lost": {jobs: 4, full: true, arrival: 5*time.Second + tail, total: 5*time.Second + tail, failed: 20, progress: 40},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, rows := time.Now(), rowsOf(t, 20)
			var arrival time.Duration
			var once sync.Once
			var later, progress atomic.Int64
			b := newBatch(t, newCall(t, twoServices(""), map[string]body{"a": taking(c.takes), "b": func(ctx context.Context, args []value.Value) (value.Value, error) {
				once.Do(func() { arrival = time.Since(start) })
				later.Add(1)
				return echo(ctx, args)
			}}), c.jobs, c.rate, rows...)
			b.Steps[0].Results.(*table).full = c.full
			b.Progress = func(int) { progress.Add(1) }
			outcomes, err := b.Run(t.Context())
			failed := 0
			for row, input := range rows {
				if _, err := b.Result(t.Context(), row, input); err != nil {
					failed++
				}
			}
			if err != nil || arrival != c.arrival || time.Since(start) != c.total || failed != c.failed || later.Load() != 20 ||
				int(progress.Load()) != c.progress || (outcomes[0].Err != nil) != (failed > 0) || !outcomes[0].Padded || outcomes[1] != (Outcome{}) {
				t.Errorf("%s: arrival %v, total %v, %d failed, %d later, %d done: %+v, %v", what, arrival, time.Since(start), failed, later.Load(), progress.Load(), outcomes, err)
			}
		})
	}
}

func TestResumingRepeatsNoFinishedRow(t *testing.T) {
	// The first run stops during the first step, or during the second.
	for stop, wantRest := range map[time.Duration]time.Duration{250 * time.Millisecond: 12250 * time.Millisecond, 11500 * time.Millisecond: 800 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var finished atomic.Int64
			counted := func(ctx context.Context, args []value.Value) (value.Value, error) {
				v, err := taking(100*time.Millisecond)(ctx, args)
				if err == nil {
					finished.Add(1)
				}
				return v, err
			}
			rows := rowsOf(t, 10)
			b := newBatch(t, newCall(t, twoServices(""), map[string]body{"a": counted, "b": counted}), 1, 0, rows...)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(stop, cancel)
			if outcomes, err := b.Run(ctx); !errors.Is(err, context.Canceled) || fault.CauseOf(outcomes[1].Err) != fault.Cancelled {
				t.Fatalf("%+v, %v", outcomes, err)
			}
			start := time.Now()
			if _, err := b.Run(t.Context()); err != nil || finished.Load() != 20 || time.Since(start) != wantRest {
				t.Errorf("%d finished, in a further %v: %v", finished.Load(), time.Since(start), err)
			}
			for row, input := range rows {
				if _, err := b.Result(t.Context(), row, input); err != nil {
					t.Errorf("row %d: %v", row, err)
				}
			}
		})
	}
}

func TestResumingReportsTheFailuresOfFinishedSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := append([]value.Value{nil}, rowsOf(t, 2)...)
		var calls atomic.Int64
		failsSecond := func(ctx context.Context, args []value.Value) (value.Value, error) {
			if calls.Add(1) == 2 {
				return fail(ctx, args)
			}
			return taking(time.Millisecond)(ctx, args)
		}
		b := newBatch(t, newCall(t, twoServices(""), map[string]body{"a": taking(time.Millisecond), "b": failsSecond}), 1, 0, rows...)
		first, _ := b.Run(t.Context())
		again, err := b.Run(t.Context())
		if err != nil || again[0].Err != nil || again[1].Err == nil || again[1].Err.Error() != first[1].Err.Error() {
			t.Errorf("got %+v, %v; want %+v", again, err, first)
		}
	})
}

// A slowTable stands for one whose records are very large.
type slowTable struct {
	table
	slow atomic.Bool
}

func (t *slowTable) Get(row int) ([]byte, error) {
	if t.slow.Load() {
		time.Sleep(time.Minute)
	}
	return t.table.Get(row)
}

func TestReadingALargeValueCannotOverrunASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := ct.Spec(input, ct.Arg{}, passes("a", name), with(passes("b", arg("a", ct.String)), "", "", "crm"), with(passes("c", arg("no", ct.Bool)), "", "", "geo"))
		b, large := newBatch(t, newCall(t, spec, nil), 1, 0, rowsOf(t, 1)...), &slowTable{}
		b.Steps[0].Results, b.Progress = large, func(int) { large.slow.Store(true) }
		outcomes, err := b.Run(t.Context())
		if out := outcomes[1]; err != nil || !out.Padded || out.Overrun != 0 || fault.CauseOf(out.Err) != fault.Timeout {
			t.Errorf("%+v, %v", out, err)
		}
		time.Sleep(time.Minute) // for the read that was left behind
	})
}

func TestAStepOfABatchEndsWithinItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBatch(t, newCall(t, twoServices(""), nil), 1, 0, rowsOf(t, 3)...), time.Now()
		ended := 0
		b.Steps[0].Open = func(int) Task { ended++; return &fakeTask{body: echo, ending: 100 * time.Millisecond} }
		if _, err := b.Run(t.Context()); err != nil || ended != 3 || time.Since(start) != b.Slot(0) {
			t.Errorf("ended %d times, in %v: %v", ended, time.Since(start), err)
		}
	})
}

func TestRowsThatASlotLeftOutAreResumed(t *testing.T) {
	for what, first := range map[string]body{
		"slow": taking(900 * time.Millisecond),
		"full": func(context.Context, []value.Value) (value.Value, error) { return nil, syscall.ENOSPC },
	} {
		synctest.Test(t, func(t *testing.T) {
			spec := ct.Spec(input, ct.Arg{}, passes("a", name), with(passes("b", arg("a", ct.String)), "", "", "crm"), with(passes("c", arg("no", ct.Bool)), "", "", "geo"))
			var calls [3]atomic.Int64
			counted := func(i int, run *body) body {
				return func(ctx context.Context, args []value.Value) (value.Value, error) {
					v, err := (*run)(ctx, args)
					if err == nil {
						calls[i].Add(1)
					}
					return v, err
				}
			}
			rows, quick := rowsOf(t, 20), body(echo)
			call := newCall(t, spec, map[string]body{"a": counted(0, &first), "b": counted(1, &quick), "c": counted(2, &quick)})
			b := newBatch(t, call, 1, 10, append(rows, nil)...)
			unfinished := func() (n int64) {
				if _, err := b.Run(t.Context()); err != nil {
					t.Fatal(err)
				}
				for row, input := range rows {
					if _, err := b.Result(t.Context(), row, input); errors.Is(err, ErrUnfinished) {
						n++
					} else if err != nil {
						t.Errorf("%s: row %d: %v", what, row, err)
					}
				}
				return n
			}
			if n := unfinished(); n == 0 || calls[1].Load() != 20-n || calls[2].Load() != 20 {
				t.Errorf("%s: %d unfinished, with %d and %d later calls", what, n, calls[1].Load(), calls[2].Load())
			}
			first = echo
			if n := unfinished(); n != 0 || calls[0].Load() != 20 || calls[1].Load() != 20 || calls[2].Load() != 20 {
				t.Errorf("%s: resuming left %d, after %d, %d and %d calls", what, n, calls[0].Load(), calls[1].Load(), calls[2].Load())
			}
			if start := time.Now(); unfinished() != 0 || time.Since(start) != 0 {
				t.Errorf("%s: a finished batch took another %v", what, time.Since(start))
			}
		})
	}
}

func TestNoRowStartsOnceItIsForbidden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatch(t, newCall(t, twoServices(""), nil), 1, 0, rowsOf(t, 5)...)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		opened, open := 0, b.Steps[0].Open
		b.Steps[0].Open = func(row int) Task { opened++; return open(row) }
		b.Starting = func() {
			if opened == 2 {
				cancel()
			}
		}
		if _, err := b.Run(ctx); !errors.Is(err, context.Canceled) || opened != 2 {
			t.Errorf("%d rows started: %v", opened, err)
		}
	})
}

func TestARowThatTimesOutGetsAdvice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := newCall(t, twoServices(""), map[string]body{"a": taking(time.Hour)})
		call.Timing = Open
		b := newBatch(t, call, 1, 0, rowsOf(t, 1)...)
		b.Advise = func(_ Task, err error) error { return fmt.Errorf("%w; try again", err) }
		if out, _ := b.Run(t.Context()); !strings.HasSuffix(fmt.Sprint(out[0].Err), "limit of 1s; try again") || out[1].Err != nil {
			t.Errorf("got %+v", out)
		}
	})
}
