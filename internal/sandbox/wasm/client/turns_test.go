package client

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/turns"
)

// clocked returns a program and a component that run body and then give 42.
// In it, $now reads the monotonic clock, $sleep waits, and $need traps on false.
func clocked(t *testing.T, body string) map[string]*Pool {
	const need = `(func $need (param i32) (if (i32.eqz (local.get 0)) (then unreachable)))`
	body = `(local $t i64) (local $n i32) ` + body
	component := componentPool(t, config(t), `(component
	(import "wasi:io/poll@0.2.0" (instance $poll
		(export "pollable" (type $p (sub resource)))
		(export "[method]pollable.block" (func (param "self" (borrow $p))))))
	(alias export $poll "pollable" (type $pollable))
	(import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
		(export "pollable" (type $p (eq $pollable)))
		(export "now" (func (result u64)))
		(export "subscribe-duration" (func (param "when" u64) (result (own $p))))))
	(core func $block (canon lower (func $poll "[method]pollable.block")))
	(core func $now (canon lower (func $clock "now")))
	(core func $timer (canon lower (func $clock "subscribe-duration")))
	(core module $m
		(import "" "block" (func $block (param i32)))
		(import "" "now" (func $now (result i64)))
		(import "" "timer" (func $timer (param i64) (result i32)))
		(memory 1)
		(func $sleep (param i64) (call $block (call $timer (local.get 0))))`+need+`
		(func (export "f") (result i32) `+body+fortyTwo+`))
	(core instance $i (instantiate $m (with "" (instance (export "block" (func $block)) (export "now" (func $now)) (export "timer" (func $timer))))))
	(func (export "f") (result u32) (canon lift (core func $i "f"))))`, "")
	if err := component.Warm(t.Context()); err != nil {
		t.Fatal(err)
	}
	return map[string]*Pool{"component": component, "program": warm(t, `(module
	(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
	(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
	(import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
	(memory (export "memory") 1)
	(data (i32.const 0) "\10\00\00\00\02\00\00\00") (data (i32.const 16) "42")
	(func $now (result i64) (drop (call $time (i32.const 1) (i64.const 0) (i32.const 40))) (i64.load (i32.const 40)))
	(func $sleep (param i64) (i64.store (i32.const 88) (local.get 0)) (drop (call $poll (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 32))))`+need+`
	(func (export "_start") `+body+`(drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))))`)}
}

func repeat(n int, body string) string {
	return fmt.Sprintf(`(loop %s (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const %d))))`, body, n)
}

func sleep(d time.Duration) string { return fmt.Sprintf(`(call $sleep (i64.const %d))`, d) }

// elapsed traps unless the time that body takes, on the task's clock, compares so with d.
func elapsed(body, compare string, d time.Duration) string {
	return fmt.Sprintf(`(local.set $t (call $now)) %s (call $need (i64.%s (i64.sub (call $now) (local.get $t)) (i64.const %d)))`, body, compare, d)
}

// inTurns calls a task in the first of some lanes.
func inTurns(ctx context.Context, p *Pool, table *turns.Table, limit time.Duration) error {
	seat := table.Seat(0)
	seat.Await(ctx)
	ctx, cancel := seat.Limit(turns.With(ctx, seat), limit)
	defer cancel()
	got, _, err := p.Run(ctx, Call{})
	if err == nil && string(got) != "42" {
		return fmt.Errorf("got %s", got)
	}
	return err
}

// simulated is inTurns on a false clock, which stands still while the real executor computes.
func simulated(t *testing.T, p *Pool, limit time.Duration) (took time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		table, start := turns.Start(3, false, nil), time.Now()
		defer table.Close()
		err = inTurns(t.Context(), p, table, limit)
		took = time.Since(start)
	})
	return took, err
}

func TestATaskThatTakesTurnsCannotTimeItself(t *testing.T) {
	for kind, p := range clocked(t, elapsed(repeat(5e6, ""), "lt_u", 10*time.Microsecond)) {
		if _, err := simulated(t, p, time.Second); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		if _, _, err := p.Run(t.Context(), Call{}); fault.CauseOf(err) != fault.Trap {
			t.Errorf("%s: its next call, with no turns, has no fine clock: %v", kind, err)
		}
	}
}

func TestATaskThatTakesTurnsSleepsAndTimesOut(t *testing.T) {
	for kind, p := range clocked(t, elapsed(sleep(time.Second), "ge_u", time.Second)) {
		if took, err := simulated(t, p, time.Second); err != nil || took < time.Second-turns.Length {
			t.Errorf("%s: after %v: %v", kind, took, err)
		}
		e := p.idle[0]
		if _, err := simulated(t, p, 10*time.Millisecond); fault.CauseOf(err) != fault.Timeout || len(p.idle) > 0 {
			t.Errorf("%s: got %v, want a timeout", kind, err)
		}
		<-e.exited
	}
}

func TestManyShortSleepsFitTheirLimitWithTurns(t *testing.T) {
	const limit = 300 * time.Millisecond
	for _, d := range []time.Duration{100 * time.Microsecond, time.Millisecond, 4 * time.Millisecond} {
		for kind, p := range clocked(t, elapsed(repeat(int(limit/d), sleep(d)), "ge_u", limit)) {
			if _, err := simulated(t, p, limit); err != nil {
				t.Errorf("%s, with sleeps of %v: %v", kind, d, err)
			}
		}
	}
}
