package wasi

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// A guest calls a Host as a component would. The real engine and the real
// other end of the wire are tested together, in package e2e.
type guest struct {
	*testing.T
	h       *Host
	log     bytes.Buffer
	service service
}

func newGuest(t *testing.T) *guest {
	g := &guest{T: t}
	g.h = NewHost(Config{Log: &g.log, Env: []string{"KEY=a=b"}, Clock: new(wire.Clock), Deadline: time.Now().Add(time.Minute), Transport: &g.service})
	return g
}

func (g *guest) try(name string, arguments ...Value) (Value, error) {
	g.Helper()
	for iface := range interfaces {
		for _, prefix := range []string{"", "[method]", "[static]"} {
			if f, found := LookupFunc(iface, prefix+name); found {
				return g.h.Call(f, arguments)
			}
		}
	}
	g.Fatalf("no function %s", name)
	return Value{}, nil
}

func (g *guest) call(name string, arguments ...Value) Value {
	g.Helper()
	v, err := g.try(name, arguments...)
	if err != nil {
		g.Fatalf("%s: %v", name, err)
	}
	return v
}

// ok returns the payload of a result that must be ok.
func (g *guest) ok(name string, arguments ...Value) Value {
	g.Helper()
	v := g.call(name, arguments...)
	if v.Kind != Result || v.Num != 1 {
		g.Fatalf("%s = %+v", name, v)
	}
	return append(v.Items, Value{})[0]
}

func (g *guest) want(want Value, name string, arguments ...Value) {
	g.Helper()
	if got := g.call(name, arguments...); !reflect.DeepEqual(got, want) {
		g.Fatalf("%s:\n got %+v\nwant %+v", name, got, want)
	}
}

func (g *guest) traps(want error, name string, arguments ...Value) {
	g.Helper()
	if _, err := g.try(name, arguments...); !errors.Is(err, want) {
		g.Fatalf("%s: got %v, want %v", name, err, want)
	}
}

func (g *guest) drop(v Value) {
	g.Helper()
	if err := g.h.Drop(v.Resource, uint32(v.Num)); err != nil {
		g.Fatal(err)
	}
}

func (g *guest) dropAll() {
	g.Helper()
	for rep, e := range g.h.handles {
		g.drop(Value{Resource: e.resource, Num: uint64(rep)})
	}
	if g.h.held != 0 || g.service.open != 0 {
		g.Fatalf("with no handles, %d bytes are held and %d requests open", g.h.held, g.service.open)
	}
}

func TestStandardStreams(t *testing.T) {
	g := newGuest(t)
	out, long := g.call("get-stdout"), strings.Repeat("x", 2*wire.MaxData+1)
	g.ok("output-stream.blocking-write-and-flush", out, octets([]byte(long)))
	g.ok("output-stream.write-zeroes", g.call("get-stderr"), u64(2))
	if g.log.String() != long+"\x00\x00" {
		t.Errorf("the log has %d bytes", g.log.Len())
	}
	g.want(failed(variant("closed")), "input-stream.blocking-read", g.call("get-stdin"), u64(1))
	g.traps(ErrMisuse, "output-stream.write", out, octets([]byte(long)))
	g.traps(ErrMisuse, "output-stream.write-zeroes", out, u64(1<<62))
}

func TestNothingOfTheMachine(t *testing.T) {
	g := newGuest(t)
	denied := failed(Value{Kind: Enum, Text: "access-denied"})
	g.want(list(tuple(str("KEY"), str("a=b"))), "get-environment")
	g.want(list(), "get-directories")
	g.want(denied, "create-tcp-socket", Value{Kind: Enum, Text: "ipv4"})
	g.want(denied, "create-udp-socket", Value{Kind: Enum, Text: "ipv4"})
	g.want(denied, "resolve-addresses", g.call("instance-network"), str("example.com"))
}

func TestExit(t *testing.T) {
	g := newGuest(t)
	g.traps(Exit(0), "exit", ok())
	g.traps(Exit(1), "exit", failed())
	g.traps(Exit(7), "exit-with-code", Value{Kind: U8, Num: 7})
}

func TestTimers(t *testing.T) {
	g := newGuest(t)
	never, soon := g.call("subscribe-instant", u64(1<<64-1)), g.call("subscribe-duration", u64(2e6))
	g.want(list(Value{Kind: U32, Num: 1}), "poll", list(never, soon))
	g.want(boolean(false), "pollable.ready", never)
	g.traps(ErrMisuse, "poll", list())
	g.h.cfg.Deadline = time.Now().Add(time.Millisecond)
	g.traps(ErrTimedOut, "pollable.block", never)
	g.traps(ErrTimedOut, "output-stream.blocking-write-zeroes-and-flush", g.call("get-stdout"), u64(1<<62))
}

func TestHandles(t *testing.T) {
	g := newGuest(t)
	out := g.call("get-stdout")
	g.traps(ErrMisuse, "pollable.ready", out)
	newGuest(t).traps(ErrMisuse, "output-stream.flush", out)
	g.drop(out)
	g.traps(ErrMisuse, "output-stream.flush", out)
	if err := g.h.Drop(out.Resource, uint32(out.Num)); !errors.Is(err, ErrMisuse) {
		t.Errorf("a second drop: %v", err)
	}
}

func TestCaps(t *testing.T) {
	g := newGuest(t)
	if got := g.call("get-random-bytes", u64(maxRandom)).Data; len(got) != maxRandom || bytes.Count(got, []byte{0}) > maxRandom/2 {
		t.Errorf("got %d bytes, or they are not random", len(got))
	}
	g.traps(ErrCapped, "get-random-bytes", u64(maxRandom+1))

	headers := g.call("[constructor]fields")
	g.ok("fields.append", headers, str("a"), octets(bytes.Repeat([]byte("x"), maxFields-fieldOverhead-1)))
	for range maxHeld/maxFields - 1 {
		g.call("fields.clone", headers)
	}
	g.traps(ErrCapped, "fields.clone", headers)

	g = newGuest(t)
	g.traps(ErrCapped, "fields.append", g.call("[constructor]fields"), str("a"), octets(bytes.Repeat([]byte("x"), maxFields)))

	g = newGuest(t)
	for range maxHandles {
		g.h.own(networkType, struct{}{})
	}
	g.traps(ErrCapped, "get-stdin")
}
