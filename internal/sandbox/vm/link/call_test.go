package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"example.com/cordon/internal/sandbox/vm/wire"
)

func TestCallsOutlastTheNetworkAndNotTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		host, guest := Host(a, func(*Conn, string, uint16) {}), Guest(b)
		defer guest.Close()
		guest.Serve(func(c *Conn, name string, port uint16) { fmt.Fprint(c, name, port) })
		out, _ := guest.Dial("a.test", 80)
		call, _ := host.Dial("forward", 3000)
		synctest.Wait()
		host.CutNetwork()
		if _, err := out.Read(make([]byte, 1)); !errors.Is(err, ErrReset) {
			t.Errorf("the guest's connection: %v", err)
		}
		got := make([]byte, len("forward3000"))
		if _, err := io.ReadFull(call, got); err != nil || string(got) != "forward3000" {
			t.Errorf("the call: %q, %v", got, err)
		}

		for range MaxCalls - 1 {
			if _, err := host.Dial("exec", 0); err != nil {
				t.Fatal(err)
			}
		}
		extra := make(chan error, 1)
		go func() { _, err := host.Dial("exec", 0); extra <- err }()
		if synctest.Wait(); len(extra) > 0 {
			t.Fatal("a call past the limit did not wait")
		}
		host.Close()
		if <-call.Done(); <-extra == nil {
			t.Error("a call was made on a closed link")
		}
	})
}

func TestAGuestCannotUseTheSlotsOfCalls(t *testing.T) {
	for _, c := range []struct {
		kind byte
		slot uint16
	}{{kindOpen, firstCall}, {kindOpen, slots - 1}, {kindOpen, slots}, {kindOpen, stdinSlot}, {kindData, firstCall}, {kindData, slots}} {
		synctest.Test(t, func(t *testing.T) {
			a, b := net.Pipe()
			host := Host(a, func(*Conn, string, uint16) { t.Errorf("%+v was accepted", c) })
			defer host.Close()
			_, _ = b.Write(append(binary.LittleEndian.AppendUint16([]byte{c.kind}, c.slot), "\x03\x00\x00\x00abc"...))
			if synctest.Wait(); !errors.Is(host.Err(), wire.ErrProtocol) {
				t.Errorf("%+v: %v", c, host.Err())
			}
		})
	}
}
