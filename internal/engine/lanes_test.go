package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// apart has two lanes that can run at once, and then a step in none.
func apart() contract.Spec {
	return parallel(ct.Spec(input, ct.Arg{}, with(passes("a", name), "", "", "crm"), with(passes("b", arg("no", ct.Bool)), "", "", "geo"), passes("c", name)))
}

// chained has two lanes, of which the second reads the first.
func chained() contract.Spec {
	return parallel(ct.Spec(input, ct.Arg{}, with(passes("a", name), "", "", "crm"), with(passes("b", arg("a", ct.String)), "yes", "", "geo")))
}

func withVM(spec contract.Spec, name string) contract.Spec {
	t := spec.Tasks[name]
	t.Kind, t.Wasm, t.Command, t.CPUs, t.Disk = contract.VM, "", []string{"true"}, 1, contract.DefaultDisk
	if len(t.Services) > 0 {
		t.Tier = 1
	}
	spec.Tasks[name] = t
	return spec
}

func TestWhenAFunctionTakesTurns(t *testing.T) {
	var many []ct.Step
	for i := range flow.MaxOverlap + 1 {
		many = append(many, with(passes(fmt.Sprint("s", i), name), "", "", "crm"))
	}
	for what, c := range map[string]struct {
		spec contract.Spec
		want string // the timing and lanes of a call, and of a batch
	}{
		"not parallel":         {twoServices(""), "padded 0 padded 0"},
		"nor with services":    {ct.Spec(input, ct.Arg{}, passes("a", name)), "padded 0 padded 0"},
		"apart":                {apart(), "turns 2 turns 2"},
		"chained":              {chained(), "turns 0 turns 2"},
		"one label":            {parallel(ct.Spec(input, ct.Arg{}, many[:2]...)), "turns 0 turns 0"},
		"no service":           {parallel(ct.Spec(input, ct.Arg{}, passes("a", name))), "turns 0 turns 0"},
		"too many steps":       {parallel(ct.Spec(input, ct.Arg{}, many...)), "padded 0 padded 0"},
		"a VM in a lane":       {withVM(apart(), "a"), "padded 0 padded 0"},
		"a VM after the lanes": {withVM(apart(), "c"), "turns 2 turns 2"},
		"a VM in a chain":      {withVM(chained(), "a"), "turns 0 padded 0"},
	} {
		f := analyze(t, c.spec)
		for _, asked := range []Timing{"", Turns} {
			call, batch := asked.For(f, false), asked.For(f, true)
			if got := fmt.Sprintf("%s %d %s %d", call, call.Lanes(f, false), batch, batch.Lanes(f, true)); got != c.want {
				t.Errorf("%s: got %s, want %s", what, got, c.want)
			}
		}
		for _, asked := range []Timing{Padded, Full, Open} {
			if asked.For(f, true) != asked || asked.Lanes(f, true) != 0 {
				t.Errorf("%s: %s is not kept", what, asked)
			}
		}
	}
}

// A call whose every task runs to its limit needs its deadline, but for the graces.
func TestTheDeadlineCoversStretchedLimits(t *testing.T) {
	const grace = 250 * time.Millisecond
	slot, stretched := ct.Timeout+grace, turns.Stretch(ct.Timeout, 2)+grace
	for _, c := range []struct {
		spec   contract.Spec
		timing Timing
		want   time.Duration
	}{{apart(), Turns, stretched + slot}, {apart(), Open, slot}, {apart(), Padded, 3 * slot}, {chained(), Turns, 2 * slot}} {
		synctest.Test(t, func(t *testing.T) {
			stuck := func(ctx context.Context, args []value.Value) (value.Value, error) { <-ctx.Done(); return args[0], nil }
			call, start := newCall(t, c.spec, map[string]body{"a": stuck, "b": stuck, "c": stuck}), time.Now()
			call.Timing = c.timing
			_, _, err := call.on(t.Context(), parse(t, input, sample))
			if got, took := c.timing.Longest(call.Function), time.Since(start); err != nil || got != c.want || took > got || took < got-3*grace {
				t.Errorf("%s: the longest is %v, want %v; it took %v: %v", c.timing, got, c.want, took, err)
			}
		})
	}
	if got := Longest(analyze(t, apart())); got != max(stretched+slot, 3*slot) {
		t.Errorf("whatever the timing: %v", got)
	}
}

func TestOnlyStepsInLanesHaveSeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Int64
		spin := func(ctx context.Context, args []value.Value) (value.Value, error) {
			actor, _ := turns.From(ctx).Attach(ctx, &job{cpu: new(processor), stops: func() bool { return true }})
			defer actor.Detach()
			turns.From(ctx).Later(func() { ended.Add(1) })
			return taking(time.Hour)(ctx, args)
		}
		call := newCall(t, apart(), map[string]body{"a": spin, "b": spin, "c": func(ctx context.Context, args []value.Value) (value.Value, error) {
			if turns.From(ctx) != nil || ended.Load() != 2 {
				t.Error("the last step started before the timetable's end")
			}
			return echo(ctx, args)
		}})
		call.Timing = Turns
		_, outcomes, _ := call.on(t.Context(), parse(t, input, sample))
		for _, out := range outcomes[:2] {
			if fault.CauseOf(out.Err) != fault.Timeout || out.Padded || out.Overrun != 0 || time.Duration(out.FullTurns)*turns.Length < ct.Timeout {
				t.Errorf("%+v", out)
			}
		}
		if outcomes[2] != (Outcome{}) {
			t.Errorf("%+v", outcomes[2])
		}
	})
}

func TestCancellingEndsEveryLane(t *testing.T) {
	for _, batch := range []bool{false, true} {
		for after := time.Duration(0); after < 3*turns.Length; after += turns.Length / 7 {
			synctest.Test(t, func(t *testing.T) {
				call, start := newCall(t, apart(), map[string]body{"a": taking(time.Hour), "b": taking(time.Hour)}), time.Now()
				call.Timing = Turns
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(after, cancel)
				var err error
				if batch {
					_, err = newBatch(t, call, 2, 0, rowsOf(t, 5)...).Run(ctx)
				} else {
					_, _, err = call.on(ctx, parse(t, input, sample))
				}
				if !errors.Is(err, context.Canceled) || time.Since(start) > after+4*turns.Length {
					t.Errorf("cancelled after %v, it ended after %v: %v", after, time.Since(start), err)
				}
			})
		}
	}
}

// A watchedTable tells of each use of a record.
type watchedTable struct {
	Table
	used func()
}

func (w watchedTable) Get(row int) ([]byte, error) { w.used(); return w.Table.Get(row) }
func (w watchedTable) Put(row int, r []byte) error { w.used(); return w.Table.Put(row, r) }

func TestALaneDoesItsRowsInItsOwnTurns(t *testing.T) {
	for rate, when := range map[float64]string{0: "yes", 13: "yes", 1: "no"} {
		synctest.Test(t, func(t *testing.T) {
			spec := chained()
			reader := spec.Functions["f"].Steps["b"]
			reader.When = when
			spec.Functions["f"].Steps["b"] = reader
			call := newCall(t, spec, map[string]body{"a": taking(7 * turns.Length), "b": taking(turns.Length)})
			call.Timing = Turns
			b, start := newBatch(t, call, 1, 0, rowsOf(t, 8)...), time.Now()
			in := func(lane int) func() {
				return func() {
					if turn := int(time.Since(start) / turns.Length); turn%2 != lane {
						t.Errorf("at a rate of %v, lane %d worked in turn %d", rate, lane, turn)
					}
				}
			}
			for lane := range b.Steps {
				s := &b.Steps[lane]
				open := s.Open
				s.Bound, s.Open = watchedTable{s.Bound, in(lane)}, func(row int) Task { in(lane)(); return open(row) }
			}
			b.Steps[1].Rate, b.Steps[1].Results = rate, watchedTable{b.Steps[1].Results, in(1)}
			if outcomes, err := b.Run(t.Context()); err != nil || outcomes[0].Err != nil || outcomes[1].Err != nil {
				t.Errorf("%+v, %v", outcomes, err)
			}
		})
	}
}

func TestALaneWaitsForTheRowsThatItReadsAndNotForItsReaders(t *testing.T) {
	for _, timing := range []Timing{Turns, Open} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var order string
			noting := func(step string, takes func(row byte) time.Duration) body {
				return func(ctx context.Context, args []value.Value) (value.Value, error) {
					err := spend(ctx, takes(args[0][1]-'0'))
					mu.Lock()
					defer mu.Unlock()
					order += fmt.Sprintf("%s%c ", step, args[0][1])
					return args[0], err
				}
			}
			const unit = 100 * time.Millisecond
			call := newCall(t, chained(), map[string]body{
				"a": noting("a", func(row byte) time.Duration { return unit * []time.Duration{7, 1, 3}[row] }),
				"b": noting("b", func(row byte) time.Duration { return unit * []time.Duration{3, 1, 4}[row] }),
			})
			call.Timing = timing
			_, err := newBatch(t, call, 2, 0, rowsOf(t, 3)...).Run(t.Context())
			if want := "a1 b1 a2 a0 b2 b0 "; err != nil || order != want {
				t.Errorf("%s: got %s, %v; want %s", timing, order, err, want)
			}
		})
	}
}

func TestAnInterruptedLaneIsResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished atomic.Int64
		counted := func(d time.Duration) body {
			return func(ctx context.Context, args []value.Value) (value.Value, error) {
				if err := spend(ctx, d); err != nil {
					return nil, err
				}
				finished.Add(1)
				return args[0], nil
			}
		}
		call := newCall(t, chained(), map[string]body{"a": counted(100 * time.Millisecond), "b": counted(300 * time.Millisecond)})
		call.Timing = Turns
		b := newBatch(t, call, 1, 0, rowsOf(t, 4)...)
		ctx, cancel := context.WithTimeout(t.Context(), 600*time.Millisecond)
		defer cancel()
		if _, err := b.Run(ctx); err == nil || b.Finished.Has(0) {
			t.Fatalf("a lane was recorded as finished while others ran: %v", err)
		}
		_ = b.Finished.Put(0, []byte{1}) // its readers must not wait for a step that does not run again
		if outcomes, err := b.Run(t.Context()); err != nil || outcomes[1].Err != nil || finished.Load() != 8 {
			t.Errorf("%d finished: %+v, %v", finished.Load(), outcomes, err)
		}
	})
}

func TestAFrontierHoldsAReaderUntilItsRowIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFrontier(2)
		var passed [4]atomic.Bool
		for row := range passed {
			go func() { f.await(row); passed[row].Store(true) }()
		}
		want := func(rows string) {
			t.Helper()
			synctest.Wait()
			got := ""
			for row := range passed {
				if passed[row].Load() {
					got += fmt.Sprint(row)
				}
			}
			if got != rows {
				t.Errorf("rows %q have passed, want %q", got, rows)
			}
		}
		want("")
		f.take(0)
		f.take(1)
		want("")
		f.take(1)
		want("1")
		f.take(0)
		want("01")
		f.finish()
		want("0123")
	})
}

func TestTheHostReadsValuesOnlyInTheLanesTurn(t *testing.T) {
	n := nodeOf(t, passes("a", arg("rows[].n", ct.List(ct.U8))))
	for what, work := range map[string]func(context.Context){
		"a path": func(ctx context.Context) { _, _ = inputSource(parse(t, input, sample), nil).read(ctx, n.Args[0].Path) },
		"a pass": func(ctx context.Context) { _, _ = within(ctx, func() (value.Value, error) { return nil, nil }) },
		"a step": func(ctx context.Context) { _, _ = attempt(ctx, n, &fakeTask{broken: errUnreadable}, nil, nil) },
	} {
		synctest.Test(t, func(t *testing.T) {
			table, start := turns.Start(2, false, nil), time.Now()
			defer table.Close()
			if work(turns.With(t.Context(), table.Seat(1))); time.Since(start)/turns.Length != 1 {
				t.Errorf("%s was done after %v", what, time.Since(start))
			}
		})
	}
}

func TestABatchCleansUpAsItGoesAndRecordsItsLanesTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b *Batch
		finished := func() string {
			return fmt.Sprint(b.Finished.Has(0), b.Finished.Has(1), b.Finished.Has(2), b.Finished.Has(3))
		}
		call := newCall(t, apart(), map[string]body{
			"a": func(ctx context.Context, args []value.Value) (value.Value, error) {
				cleaned := false
				if turns.From(ctx).Later(func() { cleaned = true }); !cleaned {
					t.Error("clean-up was put off until the batch's end")
				}
				return echo(ctx, args)
			},
			"c": func(ctx context.Context, args []value.Value) (value.Value, error) {
				if got := finished(); got != "true true false false" {
					t.Errorf("after the lanes: %s", got)
				}
				return echo(ctx, args)
			},
		})
		call.Timing = Turns
		b = newBatch(t, call, 1, 0, rowsOf(t, 1)...)
		if _, err := b.Run(t.Context()); err != nil || finished() != "true true true false" {
			t.Errorf("at the end: %s, %v", finished(), err)
		}
		b.Progress = func(step int) { t.Errorf("step %d went over its rows again", step) }
		_, _ = b.Run(t.Context())
	})
}

func TestAStepThatOverlapsNothingReportsItsOverrun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &fakeTask{body: echo, ending: time.Minute}
		call := newCall(t, parallel(ct.Spec(input, ct.Arg{}, with(passes("a", name), "", "", "crm"))), nil)
		call.Timing, call.Tasks[0] = Turns, slow
		_, ofCall, _ := call.on(t.Context(), parse(t, input, sample))
		b := newBatch(t, newCall(t, twoServices(""), nil), 1, 0, rowsOf(t, 1)...)
		b.Steps[0].Open = func(int) Task { return slow }
		if ofBatch, _ := b.Run(t.Context()); ofCall[0].Overrun == 0 || ofBatch[0].Overrun == 0 {
			t.Errorf("a call has %+v, and a padded batch %+v", ofCall[0], ofBatch[0])
		}
	})
}
