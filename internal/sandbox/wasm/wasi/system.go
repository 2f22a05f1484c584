package wasi

import (
	"crypto/rand"
	"encoding/binary"
	"strings"
	"time"

	"example.com/cordon/internal/text"
)

const maxRandom = 1 << 20 // bytes at a time

// The monotonic clock starts with the call, so it tells nothing of earlier ones.
var monotonicClock = table{
	"now":        func(h *Host, _ args) Value { return u64(uint64(h.now().Sub(h.began)) + 1) }, // Go's runtime refuses 0
	"resolution": always(u64(1)),
	"subscribe-instant": func(h *Host, a args) Value {
		return h.timer(h.began.Add(duration(a.at(0))))
	},
	"subscribe-duration": func(h *Host, a args) Value {
		return h.timer(h.now().Add(duration(a.at(0))))
	},
}

// duration is capped at decades, so that a sum of two cannot overflow.
func duration(v Value) time.Duration { return time.Duration(min(v.uint(), 1<<61)) }

func (h *Host) timer(at time.Time) Value { return h.subscribe(func() bool { return h.due(at) }) }

var wallClock = table{
	"now":        func(h *Host, _ args) Value { return datetime(h.now()) },
	"resolution": always(datetime(time.Unix(0, 1))),
}

func datetime(t time.Time) Value {
	return Value{
		Kind: Record, Names: []string{"seconds", "nanoseconds"},
		Items: []Value{u64(uint64(t.Unix())), {Kind: U32, Num: uint64(t.Nanosecond())}},
	}
}

// The caller's time zone is not the task's to know.
var timezone = table{
	"utc-offset": always(Value{Kind: S32}),
	"display": always(Value{
		Kind: Record, Names: []string{"utc-offset", "name", "in-daylight-saving-time"},
		Items: []Value{{Kind: S32}, str("UTC"), boolean(false)},
	}),
}

func random(n uint64) []byte {
	if n > maxRandom {
		panic(trapf(ErrCapped, "it asked for more than %s of random bytes at once", text.Size(maxRandom)))
	}
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func randomBytes(_ *Host, a args) Value { return octets(random(a.at(0).uint())) }
func randomU64(*Host, args) Value       { return u64(binary.LittleEndian.Uint64(random(8))) }
func randomSeed(h *Host, a args) Value  { return tuple(randomU64(h, a), randomU64(h, a)) }

var environment = table{
	"get-arguments": always(list(str("task"))),
	"initial-cwd":   always(none()),
	"get-environment": func(h *Host, _ args) Value {
		var pairs []Value
		for _, variable := range h.cfg.Env {
			name, value, _ := strings.Cut(variable, "=")
			pairs = append(pairs, tuple(str(name), str(value)))
		}
		return list(pairs...)
	},
}

var exit = table{
	"exit":           func(_ *Host, a args) Value { panic(trap{Exit(1 - a.at(0).as(Result).Num)}) },
	"exit-with-code": func(_ *Host, a args) Value { panic(trap{Exit(a.at(0).as(U8).Num)}) },
}

func stdin(h *Host, _ args) Value  { return h.own(inputStreamType, &input{source: empty{}}) }
func stdout(h *Host, _ args) Value { return h.own(outputStreamType, &output{sink: log{h}}) }

type empty struct{}

func (empty) readable() bool           { return true }
func (empty) read(int) ([]byte, error) { return nil, errClosed }

// log buffers nothing: the task may be killed at any time.
type log struct{ h *Host }

func (log) room() (int, error) { return maxChunk, nil }
func (log) flushed() bool      { return true }

func (l log) write(p []byte) error {
	if _, err := l.h.cfg.Log.Write(p); err != nil {
		panic(trap{err})
	}
	return nil
}
