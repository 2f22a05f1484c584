package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/store"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// stopped returns the client of a sandbox that has only a record.
func stopped(t *testing.T) Client {
	c := Client{Orders: Orders{Home: t.TempDir(), Cache: t.TempDir(), Name: "a"}}
	var err error
	c.Folder, err = lasting.At(c.Home, c.Name)
	check(t, err, store.MkdirAll(c.Folder.Dir), c.Folder.Write(lasting.NewRecord(lasting.Settings{})))
	return c
}

// serving has k answer the client that it returns.
func serving(t *testing.T, k *keeper) Client {
	c := stopped(t)
	socket, err := listen(c.Folder.Dir, c.socket())
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	go accept(socket.AcceptUnix, k.serve)
	return c
}

func TestRepliesKeepTheirOrderAndClass(t *testing.T) {
	for _, class := range []error{fault.ErrInvalid, fault.ErrRefused} {
		var stream bytes.Buffer
		check(t, send(&stream, reply{Event: &event.Event{Text: "first"}}), send(&stream, failure(fmt.Errorf("100%%: %w", class))))
		whole, heard := stream.String(), ""
		stream.WriteString("the guest's")
		_, err := await(&stream, func(e event.Event) { heard += e.Text })
		if !errors.Is(err, class) || err.Error() != "100%: "+class.Error() || heard != "first" || stream.String() != "the guest's" {
			t.Errorf("got %v after %q, leaving %q", err, heard, &stream)
		}
		for n := range whole {
			if _, err := await(strings.NewReader(whole[:n]), nil); !errors.Is(err, errGone) {
				t.Fatalf("cut at %d: %v", n, err)
			}
		}
	}
}

func TestAKeeperOutlastsBadRequests(t *testing.T) {
	c := serving(t, &keeper{status: Status{PID: 7}})
	for _, bad := range []string{"", "\x01", "\x01\x00\x00\x00[", "\xff\xff\xff\xff{"} {
		conn, err := dial(c.Folder.Dir, c.socket())
		check(t, err)
		_, err = io.WriteString(conn, bad)
		check(t, err, conn.CloseWrite())
		if got, _ := io.ReadAll(conn); len(got) > 0 {
			t.Errorf("%q got %q", bad, got)
		}
		conn.Close()
	}
	if status, err := c.Status(t.Context()); err != nil || status.PID != 7 {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestAGuestCannotKeepTheCallOfAClientThatHasGone(t *testing.T) {
	ours, theirs := net.Pipe()
	k, guest, calls := new(keeper), link.Guest(theirs), make(chan *link.Conn)
	k.live.Guest = link.Host(ours, nil)
	defer k.live.Guest.Close()
	guest.Serve(func(c *link.Conn, _ string, _ uint16) { calls <- c }) // and neither reads nor closes it
	k.idle.start(time.Hour)
	conn, err := serving(t, k).Call(wire.Exec)
	check(t, err)
	call := <-calls
	k.idle.mu.Lock()
	k.idle.limit = time.Millisecond
	k.idle.mu.Unlock()
	conn.Close()
	select {
	case <-k.idle.expired:
		<-call.Done()
	case <-time.After(time.Minute):
		t.Error("the sandbox is still in use")
	}
}

func TestAWatcherThatDoesNotReadHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a audience
		r, w := io.Pipe()
		a.join(w)
		for range 5000 {
			a.tell(event.Event{})
		}
		a.dismiss(reply{Status: Status{Stopped: "why"}})
		heard := 0
		if status, err := await(r, func(event.Event) { heard++ }); err != nil || status.Stopped != "why" || heard > 1024 {
			t.Errorf("got %+v and %v, after %d events", status, err, heard)
		}
	})
}

// behindAnother runs a keeper whose lock is held, and returns once it says that it waits.
func behindAnother(t *testing.T, c Client, pipeline func(*host.Host, Orders) Pipeline) (held, starter io.Closer, ended chan error) {
	held, err := store.Lock(lockOf(c.Folder), "")
	check(t, err)
	ordered, orders := io.Pipe()
	report, reporter := io.Pipe()
	t.Cleanup(func() { held.Close(); orders.Close(); report.Close() })
	ended = make(chan error, 1)
	go func() { ended <- Keep(context.Background(), ordered, reporter, pipeline) }()
	check(t, send(orders, c.Orders), receive(report, new(reply)))
	go func() { _, _ = io.Copy(io.Discard, report) }()
	return held, orders, ended
}

func TestAWaitingKeeperEndsWithItsStarter(t *testing.T) {
	t.Parallel()
	_, starter, ended := behindAnother(t, stopped(t), nil)
	starter.Close()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAKeeperReadsTheRecordOnceItHasTheLock(t *testing.T) {
	t.Parallel()
	c := stopped(t)
	held, _, ended := behindAnother(t, c, nil)
	check(t, c.Folder.Remove(), held.Close())
	if err := <-ended; !strings.Contains(fmt.Sprint(err), "there is no sandbox") {
		t.Errorf("got %v", err)
	}
}

func TestADenialBeforeTheStartIsKeptForTheLog(t *testing.T) {
	k := &keeper{Orders: Orders{Journal: true}}
	if k.show(event.Event{Kind: event.Denial, Request: "GET https://early.test/"}); len(k.early) != 1 {
		t.Errorf("it has %d notes", len(k.early))
	}
}
