//go:build unix

package turns

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The false clock stands still while a test waits for a real socket, so these are exact on any machine.

// A link is a loopback connection, with the near end on the timetable.
type link struct {
	rig
	near *conn
	far  socket
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) link() link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	r.must(err)
	accepted, err := listener.Accept()
	r.must(err)
	r.Cleanup(func() { accepted.Close() })
	far, err := socketOf(accepted)
	r.must(err)
	near, err := r.Wrap(raw)
	r.must(err)
	return link{r, near.(*conn), far}
}

// answer writes to the near end's socket, and waits until it is there.
func (l link) answer(s string) {
	_, err := l.far.Write([]byte(s))
	l.must(err)
	l.must(l.near.socket.raw.Control(func(fd uintptr) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
		}
	}))
}

func (l link) silent() {
	l.Helper()
	n, err := l.far.read(make([]byte, 1))
	l.equal([]any{n, err}, "[0 <nil>]")
}

func (l link) write(p []byte) {
	_, err := l.near.Write(p)
	l.must(err)
}

func next(r io.Reader, n int) string {
	p := make([]byte, n)
	if _, err := io.ReadFull(r, p); err != nil {
		return err.Error()
	}
	return string(p)
}

func TestBytesAndTheCloseGoOnlyAtTheSendingPoint(t *testing.T) {
	in(t, false, func(r rig) {
		l := r.link()
		l.write([]byte("one"))
		r.until(sendAt - 1)
		l.silent()
		r.until(sendAt)
		r.equal(next(l.far, 3), "one")

		l.write([]byte("two"))
		r.must(l.near.Close())
		_, err := l.near.Write([]byte("late"))
		r.equal([]any{err, next(l.near, 1)}, []any{net.ErrClosed, net.ErrClosed})
		r.until(round + sendAt - 1)
		l.silent()
		r.until(round + sendAt)
		r.equal([]any{next(l.far, 3), next(l.far, 1), r.FullTurns()}, "[two EOF 0]")
	})
}

func TestALaneWhoseTasksSleepStillSendsOnlyAtItsSendingPoint(t *testing.T) {
	in(t, false, func(r rig) {
		l := r.link()
		ctx, wake := context.WithCancel(r.Context())
		a, _ := r.Attach(ctx, new(spy))
		defer a.Detach()
		defer wake()
		go a.Sleep(time.Hour)

		r.until(round + pauseAt - 1)
		l.write([]byte("one"))
		r.until(round + sendAt)
		r.equal(next(l.far, 3), "one")

		r.until(2*round + connectAt) // the lane has already given up the rest of this turn
		l.write([]byte("two"))
		r.until(3*round + sendAt - 1)
		l.silent()
		r.until(3*round + sendAt)
		r.equal(next(l.far, 3), "two")
		r.must(l.near.Close())
	})
}

func TestAConnectionThatIsCutSendsNoMoreAndCloseWaitsForIt(t *testing.T) {
	in(t, false, func(r rig) {
		l := r.link()
		l.write([]byte("unsent"))
		r.must(errors.Join(l.near.SetLinger(0), l.near.Close()))
		r.table.Close()
		if n, err := l.far.Read(make([]byte, 1)); n != 0 || !errors.Is(err, syscall.ECONNRESET) || r.now() != sendAt {
			r.Errorf("at %v: %d bytes, %v", r.now(), n, err)
		}
	})
}

func TestBytesAreSeenOnlyAtTheStartOfATurn(t *testing.T) {
	in(t, false, func(r rig) {
		l := r.link()
		defer l.near.Close()
		r.until(1)
		l.answer("ab")
		r.equal([]any{next(l.near, 1), r.now()}, []any{"a", round})
		r.until(round + pauseAt + 1) // too late to decode the rest, which also fills the turn
		r.equal([]any{next(l.near, 1), r.now(), r.FullTurns()}, []any{"b", 2 * round, 1})
		r.must(l.far.Close())
		r.equal([]any{next(l.near, 1), r.now() % round}, "[EOF 0s]")
	})
}

func TestALaneSendsOnlyItsQuotaInATurn(t *testing.T) {
	in(t, false, func(r rig) {
		links := []link{r.link(), r.link()}
		for _, l := range links {
			defer l.near.Close()
			l.write(make([]byte, Quota))
		}
		blocked := make(chan time.Duration, 1)
		go func() {
			_, _ = links[0].near.Write([]byte{0})
			blocked <- r.now()
		}()
		r.until(Length)
		var unsent int
		r.lane.change(func() { unsent = len(links[0].near.out) + len(links[1].near.out) })
		if unsent < Quota || unsent >= 2*Quota || r.FullTurns() != 1 {
			r.Errorf("%d bytes are unsent, after %d full turns", unsent, r.FullTurns())
		}
		r.equal((<-blocked)%round, sendAt)
	})
}

func TestEveryConnectionGetsToBeReadFirst(t *testing.T) {
	in(t, false, func(r rig) {
		a, b := r.link(), r.link()
		defer a.near.Close()
		defer b.near.Close()
		r.until(Length)
		r.lane.change(func() { r.equal(r.lane.conns[0] == b.near, true) })
	})
}

func TestAConnectionHoldsOnlyAQuotaUnread(t *testing.T) {
	in(t, false, func(r rig) {
		l := r.link()
		defer l.near.Close()
		r.lane.change(func() { l.near.in = make([]byte, Quota-1) })
		l.answer("abc")
		r.until(3 * round)
		r.lane.change(func() { r.equal(len(l.near.in), Quota) })
		r.equal(next(l.near, Quota+2)[Quota-1:], "abc")
	})
}

func TestOnlyTCPKeepsToATimetable(t *testing.T) {
	in(t, false, func(r rig) {
		pipe, _ := net.Pipe()
		if _, err := r.Wrap(pipe); err == nil {
			r.Error("a pipe was accepted")
		}
	})
}
