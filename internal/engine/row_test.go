package engine

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

func TestBadAndSkippedRowsTakeNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, start := newCall(t, ct.Spec(input, ct.Arg{}, with(passes("a", name), "no", "", "")), nil), time.Now()
		b := newBatch(t, call, 1, 1, append(rowsOf(t, 3), nil)...)
		b.Steps[0].Open = func(int) Task { return call.Tasks[0] }
		outcomes, err := b.Run(t.Context())
		if ended := call.Tasks[0].(*fakeTask).ended; err != nil || outcomes[0].Err != nil || ended != 3 || time.Since(start) != 0 {
			t.Errorf("%d rows ended in %v: %+v, %v", ended, time.Since(start), outcomes, err)
		}
		if want := 3*time.Second + Slot(b.Function.Order[0]); b.Slot(0) != want {
			t.Errorf("a slot of %v, want %v", b.Slot(0), want)
		}
	})
}

func TestAStepThatIsNotPaddedMayOutlastItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatch(t, newCall(t, twoServices(""), map[string]body{"b": taking(900 * time.Millisecond)}), 1, 100, rowsOf(t, 5)...)
		if outcomes, err := b.Run(t.Context()); err != nil || outcomes[1] != (Outcome{}) {
			t.Errorf("%+v, %v", outcomes, err)
		}
	})
}

func TestAStepReportsItsFirstFailure(t *testing.T) {
	late := func(ctx context.Context, args []value.Value) (value.Value, error) { // succeeds, but only after the slot
		time.Sleep(time.Hour)
		return echo(ctx, args)
	}
	for what, c := range map[string]struct {
		rows  [3]body
		cause fault.Cause
		sound int // a row that has its result
	}{
		"after a success":      {[3]body{echo, fail, echo}, fault.Trap, 0},
		"before the slot ends": {[3]body{fail, late, echo}, fault.Trap, 1},
		"rows are left":        {[3]body{late, echo, echo}, fault.Timeout, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBatch(t, newCall(t, twoServices(""), map[string]body{"a": func(ctx context.Context, args []value.Value) (value.Value, error) {
				return c.rows[args[0][1]-'0'](ctx, args)
			}}), 1, 0, rowsOf(t, 3)...)
			outcomes, err := b.Run(t.Context())
			if kept := readResult(b.Steps[0].Results, c.sound); err != nil || fault.CauseOf(outcomes[0].Err) != c.cause || kept.Err != nil {
				t.Errorf("%s: %+v, %+v, %v", what, outcomes, kept, err)
			}
		})
	}
}

var errUnreadable = errors.New("unreadable")

type unreadable struct{ table }

func (*unreadable) Get(int) ([]byte, error) { return nil, errUnreadable }

func TestARowThatCannotBeReadBackIsNotRun(t *testing.T) {
	for _, c := range []struct {
		spoil func(*BatchStep)
		want  string
	}{
		{func(s *BatchStep) { s.Results = &unreadable{} }, "unreadable"},
		{func(s *BatchStep) { s.Bound = &unreadable{} }, "unreadable"},
		{func(s *BatchStep) { _ = s.Bound.Put(0, []byte{0xff}) }, "cbor"},
	} {
		synctest.Test(t, func(t *testing.T) {
			rows := rowsOf(t, 1)
			b := newBatch(t, newCall(t, twoServices(""), nil), 1, 0, rows...)
			c.spoil(&b.Steps[0])
			b.Steps[0].Open = func(int) Task { t.Error("it ran"); return &fakeTask{body: fail} }
			outcomes, _ := b.Run(t.Context())
			if _, err := b.Result(t.Context(), 0, rows[0]); err == nil || !strings.Contains(err.Error(), c.want) || outcomes[0].Err == nil {
				t.Errorf("got %v and %+v, want %s", err, outcomes, c.want)
			}
		})
	}
}

func TestARowThatCannotBeStoredIsNotAdded(t *testing.T) {
	b := newBatch(t, newCall(t, twoServices(""), nil), 1, 0)
	b.Steps[1].Bound = &table{full: true}
	if err := b.Add(t.Context(), rowsOf(t, 1)[0]); err == nil {
		t.Error("it was added")
	}
}

func TestAConstantIsNotStoredWithEachRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec, rows := ct.Spec(input, arg("a", ct.String), ct.Step{Name: "a", Args: []ct.Arg{name, name}, Result: ct.String}), rowsOf(t, 1)
		b := newBatch(t, newCall(t, withConstant(spec, "a"), map[string]body{"a": func(ctx context.Context, args []value.Value) (value.Value, error) {
			return echo(ctx, args[1:])
		}}), 1, 0, rows...)
		_, _ = b.Run(t.Context())
		stored, _ := b.Steps[0].Bound.Get(0)
		if got, err := b.Result(t.Context(), 0, rows[0]); string(got) != `"fixed"` || bytes.Contains(stored, got) {
			t.Errorf("got %s from %q: %v", got, stored, err)
		}
		if _, err := b.Result(endingAfter(0), 0, rows[0]); !errors.Is(err, context.Canceled) {
			t.Errorf("once cancelled: %v", err)
		}
	})
}

func TestAPacerMakesUpOnlyForALateWakeUp(t *testing.T) {
	for stall, want := range map[time.Duration]time.Duration{50 * time.Millisecond: 0, 50*time.Millisecond + 1: 10 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			p := pacer{rate: 100, next: start.Add(-stall)}
			p.wait(t.Context())
			if p.wait(t.Context()); time.Since(start) != want {
				t.Errorf("after a stall of %v, two starts took %v", stall, time.Since(start))
			}
		})
	}
	var unlimited pacer
	if unlimited.wait(t.Context()); !unlimited.next.IsZero() {
		t.Errorf("with no rate, the next turn is at %v", unlimited.next)
	}
}
