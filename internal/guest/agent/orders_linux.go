package agent

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// orders are the host's messages. Without a stream, none ever comes.
type orders struct {
	clock   chan time.Time
	resized chan wire.Size
	stop    chan string    // a signal, or ""
	closed  chan wire.Kind // each output that nobody reads
	signal  chan unix.Signal
	gone    chan struct{} // closed when the stream ends, as resized and closed are
}

func listen(channel io.Reader) orders {
	o := orders{make(chan time.Time, 1), make(chan wire.Size, 1), make(chan string, 1), make(chan wire.Kind, 2), make(chan unix.Signal, 16), make(chan struct{})}
	go func() {
		defer close(o.gone)
		defer close(o.resized)
		defer close(o.closed)
		for messages := wire.NewReader(channel); ; {
			kind, body, err := messages.Next()
			if err != nil {
				return
			}
			switch kind {
			case wire.Stop:
				replace(o.stop, string(body))
			case wire.Close:
				if len(body) == 1 && len(o.closed) < cap(o.closed) {
					o.closed <- wire.Kind(body[0])
				}
			case wire.Signal:
				if len(body) == 1 && len(o.signal) < cap(o.signal) {
					o.signal <- unix.Signal(body[0])
				}
			case wire.Clock:
				if now, ok := wire.DecodeClock(body); ok {
					replace(o.clock, now)
				}
			case wire.Resize:
				if size, ok := wire.DecodeSize(body); ok {
					replace(o.resized, size)
				}
			}
		}
	}()
	return o
}

// replace leaves v as the one value in c, which has no other sender.
func replace[T any](c chan T, v T) {
	select {
	case <-c:
	default:
	}
	c <- v
}
