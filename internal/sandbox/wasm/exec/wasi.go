package exec

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/bytecodealliance/wasmtime-go/v48"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// WASI's error numbers.
const (
	ok         = 0
	badFile    = 8
	invalid    = 28
	notCapable = 76
)

const maxVector = 1024 // buffers in one read or write, and subscriptions in one poll

var (
	errSuccess  = errors.New("exit status 0")
	errTimedOut = failf(wire.TimedOut, "time is up")
	le          = binary.LittleEndian
)

// An instance is all that one call's imports can reach. They are written
// here, not taken from Wasmtime, so that none has code for files or sockets.
type instance struct {
	conn  *wire.Conn
	env   []string
	clock *wire.Clock
	began time.Time
	limit time.Duration

	export *wasmtime.Memory
	memory []byte // valid during one host function

	buffer, unread []byte // standard input
	last           bool   // no more input will come

	starved bool  // the task's runtime said that it is out of memory
	hinted  bool  // the log has httpHint
	stop    error // ends the task when the host function returns
}

// at returns guest memory. Out of bounds, it stops the task and returns nil.
func (in *instance) at(ptr, size uint32) []byte {
	end := uint64(ptr) + uint64(size)
	if end > uint64(len(in.memory)) {
		in.fail(failf(wire.Trapped, "the task passed the host a pointer outside its exported memory"))
		return nil
	}
	return in.memory[ptr:end]
}

func (in *instance) fail(err error) {
	if in.stop == nil {
		in.stop = err
	}
}

func (in *instance) put32(ptr, v uint32) { copy(in.at(ptr, 4), le.AppendUint32(nil, v)) }
func (in *instance) put64(ptr uint32, v uint64) {
	copy(in.at(ptr, 8), le.AppendUint64(nil, v))
}

// ask sends a request and returns the host's reply.
func (in *instance) ask(f wire.Frame) wire.Frame {
	err := in.conn.Send(f)
	if err == nil {
		f, err = receive(in.conn, wire.Reply)
	}
	in.fail(err)
	return f
}

// accept keeps a piece of input, which the next frame would overwrite.
func (in *instance) accept(f wire.Frame) {
	in.buffer = append(in.buffer[:0], f.Data...)
	in.unread, in.last = in.buffer, f.B == 1
}

func (in *instance) http(a args) int32 {
	op, buf := wire.Op(a[0]), in.at(a[2], a[3])
	if in.stop != nil {
		return wire.Failed
	}
	reply := in.ask(wire.PackHTTP(op, a[1], buf))
	in.clock.Hear(reply)
	copy(buf, reply.Data)
	return int32(reply.A)
}

// vector calls move on each buffer of a read or write, until one falls short.
func (in *instance) vector(a args, move func([]byte) int) int32 {
	total := 0
	for list := in.at(a[1], 8*min(a[2], maxVector)); len(list) > 0 && in.stop == nil; list = list[8:] {
		buf := in.at(le.Uint32(list), le.Uint32(list[4:]))
		n := move(buf[:min(len(buf), math.MaxInt32-total)])
		if total += n; n < len(buf) {
			break
		}
	}
	in.put32(a[3], uint32(total))
	return ok
}

func (in *instance) read(a args) int32 {
	if a[0] != 0 {
		return badFile
	}
	return in.vector(a, func(buf []byte) int {
		if len(in.unread) == 0 && !in.last {
			in.accept(in.ask(wire.Frame{Kind: wire.Input}))
		}
		n := copy(buf, in.unread)
		in.unread = in.unread[n:]
		return n
	})
}

func (in *instance) write(a args) int32 {
	switch a[0] {
	case 1:
		return in.vector(a, func(buf []byte) int {
			n, err := in.conn.Write(buf)
			in.fail(err)
			return n
		})
	case 2:
		return in.vector(a, func(buf []byte) int {
			buf = buf[:min(len(buf), wire.MaxData)]
			// What the runtimes of Go and Rust write as they die.
			in.starved = in.starved || bytes.HasPrefix(buf, []byte("runtime: out of memory")) || bytes.HasPrefix(buf, []byte("memory allocation of "))
			in.fail(in.conn.Send(wire.Frame{Kind: wire.Log, Data: buf})) // at once: the task may be killed
			if !in.hinted && failedDial(buf) {
				in.hinted = true
				in.fail(in.conn.Send(wire.Frame{Kind: wire.Log, Data: []byte(httpHint)}))
			}
			return len(buf)
		})
	}
	return badFile
}

const httpHint = "hint: a task has no sockets, so http.Get and http.DefaultClient cannot work: use task.HTTP, as in task.HTTP.Get(url)\n"

// failedDial reports whether a line of the log has the error of Go's own
// dialer. Only under WASI does it spell "Connection" with a capital. Looking
// here costs a task nothing, and covers panics and log.Fatal.
func failedDial(log []byte) bool {
	return bytes.Contains(log, []byte("dial tcp")) && (bytes.Contains(log, []byte("Connection re")) || bytes.Contains(log, []byte("[::1]:53")))
}

func (in *instance) stat(a args) int32 {
	if a[0] > 2 {
		return badFile
	}
	const readRight, writeRight, pollRight = 1 << 1, 1 << 6, 1 << 27
	var stat [24]byte // of unknown type, like a pipe
	le.PutUint64(stat[8:], pollRight|writeRight)
	if a[0] == 0 {
		le.PutUint64(stat[8:], pollRight|readRight)
	}
	copy(in.at(a[1], 24), stat[:])
	return ok
}

// stdio succeeds, doing nothing, on the three descriptors that exist.
func (*instance) stdio(a args) int32 {
	if a[0] > 2 {
		return badFile
	}
	return ok
}

func (in *instance) listSizes(list []string, a args) int32 {
	size := 0
	for _, s := range list {
		size += len(s) + 1
	}
	in.put32(a[0], uint32(len(list)))
	in.put32(a[1], uint32(size))
	return ok
}

func (in *instance) list(list []string, a args) int32 {
	for _, s := range list {
		size := uint32(len(s) + 1)
		in.put32(a[0], a[1])
		copy(in.at(a[1], size), s+"\x00")
		a[0], a[1] = a[0]+4, a[1]+size
	}
	return ok
}

// now reads the wall clock, or one that starts with the call.
func (in *instance) now(clock uint32) uint64 {
	if clock == 0 {
		return uint64(in.clock.Now().UnixNano())
	}
	return uint64(in.clock.Now().Sub(in.began)) + 1 // Go's runtime refuses 0
}

func (in *instance) putTime(id, ptr uint32, value uint64) int32 {
	if id > 3 {
		return invalid
	}
	in.put64(ptr, value)
	return ok
}

func (in *instance) random(a args) int32 {
	rand.Read(in.at(a[0], a[1]))
	return ok
}

func (in *instance) exit(a args) int32 {
	if a[0] == 0 {
		in.fail(errSuccess)
	}
	in.fail(failf(wire.Exited, "the task exited with status %d", a[0]))
	return ok
}

// poll sleeps until the first subscription is due. A descriptor always is.
func (in *instance) poll(a args) int32 {
	if a[2] == 0 || a[2] > maxVector {
		return invalid
	}
	const subscriptionSize, eventSize = 48, 32
	subscriptions, events := bytes.Clone(in.at(a[0], a[2]*subscriptionSize)), in.at(a[1], a[2]*eventSize)
	if in.stop != nil {
		return invalid
	}
	waits, soonest := make([]uint64, a[2]), uint64(math.MaxUint64)
	for i := range waits {
		if s := subscriptions[i*subscriptionSize:]; s[8] == 0 { // a clock
			if waits[i] = le.Uint64(s[24:]); s[40]&1 != 0 { // absolute
				waits[i] -= min(waits[i], in.now(le.Uint32(s[16:])))
			}
		}
		soonest = min(soonest, waits[i])
	}
	// A task that sleeps past its limit is not woken: it times out then.
	left := max(in.limit-in.clock.Now().Sub(in.began), 0)
	if in.fail(in.clock.Sleep(time.Duration(min(soonest, uint64(left))))); soonest > uint64(left) {
		in.fail(errTimedOut)
	}
	count := uint32(0)
	for i, wait := range waits {
		if wait == soonest {
			s, event := subscriptions[i*subscriptionSize:], events[count*eventSize:][:eventSize]
			clear(event)
			copy(event, s[:8])
			if event[10] = s[8]; s[8] != 0 && le.Uint32(s[16:]) > 2 {
				event[8] = badFile
			}
			count++
		}
	}
	in.put32(a[3], count)
	return ok
}
