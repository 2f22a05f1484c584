package wasi

import (
	"time"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// A pollable reports, without blocking, whether it is ready. One that time
// alone can make ready must ask through due.
type pollable func() bool

func (h *Host) subscribe(ready pollable) Value { return h.own(pollableType, ready) }

var ioPoll = table{
	"poll": poll,
	"[method]pollable.ready": method(func(ready pollable, h *Host, _ args) Value {
		h.pump()
		return boolean(ready())
	}),
	"[method]pollable.block": method(func(ready pollable, h *Host, _ args) Value {
		h.block(ready)
		return Value{}
	}),
}

func poll(h *Host, a args) Value {
	handles := a.at(0).list()
	if len(handles) == 0 {
		panic(trapf(ErrMisuse, "it polled an empty list"))
	}
	var ready []Value
	h.block(func() bool {
		for i, handle := range handles {
			if get[pollable](h, handle)() {
				ready = append(ready, Value{Kind: U32, Num: uint64(i)})
			}
		}
		return ready != nil
	})
	return list(ready...)
}

// due reports whether t has come. If not, block wakes for it.
func (h *Host) due(t time.Time) bool {
	if !h.now().Before(t) {
		return true
	}
	if t.Before(h.wake) {
		h.wake = t
	}
	return false
}

// block is the only place that waits. Request bodies keep moving meanwhile.
func (h *Host) block(ready pollable) {
	for {
		h.wake = h.cfg.Deadline
		if h.due(h.cfg.Deadline) {
			panic(trap{ErrTimedOut})
		}
		h.pump()
		open := len(h.open)
		if ready() {
			return
		}
		switch wait := h.wake.Sub(h.now()); {
		case len(h.open) != open: // a request ended, perhaps after another pollable had looked at it
		case open == 0 || wait < time.Millisecond:
			if err := h.cfg.Clock.Sleep(wait); err != nil {
				panic(trap{err})
			}
		default:
			h.do(wire.OpWait, uint32(min(wait, time.Hour).Milliseconds()), nil)
		}
	}
}
