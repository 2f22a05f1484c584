package keeper

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// accept serves each connection in a goroutine, until the listener is closed.
func accept[C any](next func() (C, error), serve func(C)) {
	for {
		switch conn, err := next(); {
		case err == nil:
			go serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
		}
	}
}

// serve does one client's request. A reply that cannot be sent has no one to miss it.
func (k *keeper) serve(conn *net.UnixConn) {
	defer conn.Close()
	var r request
	if !isOwn(conn) || receive(conn, &r) != nil {
		return
	}
	switch {
	case r.Call != "":
		k.call(conn, r.Call)
	case r.Watch:
		k.watch(conn, r.Command)
	case r.Reload:
		_ = send(conn, failure(k.reload(context.Background(), r.Narrow)))
	case r.Stop != nil:
		w := k.audience.join(conn)
		k.halt(*r.Stop)
		<-w.left
	default:
		_ = send(conn, reply{Status: k.status})
	}
}

// call joins a client to the guest. It ends once the client has gone, though the guest
// may neither read nor close: that would keep a descriptor, and the sandbox from being idle.
func (k *keeper) call(conn *net.UnixConn, call wire.Call) {
	defer k.idle.use()()
	joined, end := context.WithCancel(context.Background())
	defer end()
	go func() {
		defer end()
		if guest, err := k.live.Guest.Dial(string(call), 0); err == nil {
			context.AfterFunc(joined, guest.Reset)
			guest.Splice(conn)
		}
	}()
	for look := time.Tick(time.Second); ; {
		select {
		case <-joined.Done():
			return
		case <-look:
			if hasLeft(conn) {
				return
			}
		}
	}
}

func (k *keeper) watch(conn *net.UnixConn, command []string) {
	k.live.Forget()
	w := k.audience.join(conn, reply{})
	if command != nil {
		k.note(func(d *journal.Details) { d.Ran(command) })
	}
	_, _ = io.Copy(io.Discard, conn) // until it has had enough, or has gone
	k.live.Report()
	select {
	case <-k.live.Guest.Messages.Done(): // the guest has gone, and the client is about to be told why
	default:
		if !k.machine.Full.Load() { // or it is about to go, and has killed the client's command
			k.audience.leave(w, reply{})
		}
	}
	<-w.left
}

// An audience is the clients that get the sandbox's events.
type audience struct {
	mu       sync.Mutex
	watchers map[*watcher]bool
	last     *reply // once it is dismissed
}

// A watcher has a queue of its own, so that one which does not read holds up nothing else.
type watcher struct {
	queue chan reply
	left  chan struct{} // closed once it has had its last reply
}

func (a *audience) join(to io.WriteCloser, first ...reply) *watcher {
	w := &watcher{queue: make(chan reply, 1024), left: make(chan struct{})}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range first {
		w.queue <- r
	}
	go func() {
		defer close(w.left)
		defer to.Close()
		for r := range w.queue {
			_ = send(to, r)
		}
	}()
	if a.watchers == nil {
		a.watchers = map[*watcher]bool{}
	}
	if a.watchers[w] = true; a.last != nil {
		a.part(w, *a.last)
	}
	return w
}

func (a *audience) tell(e event.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w := range a.watchers {
		if len(w.queue) < cap(w.queue)-1 { // which leaves room for the last
			w.queue <- reply{Event: &e}
		}
	}
}

func (a *audience) leave(w *watcher, last reply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.part(w, last)
}

func (a *audience) part(w *watcher, last reply) {
	if a.watchers[w] {
		delete(a.watchers, w)
		w.queue <- last
		close(w.queue)
	}
}

// dismiss gives each watcher its last reply, and a moment to take it.
func (a *audience) dismiss(last reply) {
	a.mu.Lock()
	a.last = &last
	var leaving []*watcher
	for w := range a.watchers {
		leaving = append(leaving, w)
		a.part(w, last)
	}
	a.mu.Unlock()
	patience, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, w := range leaving {
		select {
		case <-w.left:
		case <-patience.Done():
		}
	}
}

// An idler tells when nothing has used the sandbox for some time.
type idler struct {
	expired <-chan time.Time // nil without a limit

	mu    sync.Mutex
	limit time.Duration
	timer *time.Timer
	users int
}

func (i *idler) start(limit time.Duration) {
	if limit > 0 {
		i.limit, i.timer = limit, time.NewTimer(limit)
		i.expired = i.timer.C
	}
}

// use keeps the sandbox from being idle until done.
func (i *idler) use() (done func()) {
	i.count(1)
	return func() { i.count(-1) }
}

func (i *idler) count(change int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.users += change; i.timer != nil {
		if i.timer.Stop(); i.users == 0 {
			i.timer.Reset(i.limit)
		}
	}
}
