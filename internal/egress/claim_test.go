package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/policy"
)

// These tests stop a request at each point where a Replan can overtake it.

type dialerFunc func(context.Context) (net.Conn, error)

func (f dialerFunc) DialContext(ctx context.Context, _, _ string) (net.Conn, error) { return f(ctx) }

type overtaking struct {
	*Session
	t       *testing.T
	network *Network
}

// newOvertaking admits all of http://a.test, and never connects.
func newOvertaking(t *testing.T) overtaking {
	n, err := New(Config{Routes: []string{"http://a.test=http://127.0.0.1:1"}, Dialer: dialerFunc(func(context.Context) (net.Conn, error) { return nil, errFailed })})
	if err != nil {
		t.Fatal(err)
	}
	o := overtaking{(&Plan{network: n}).Open(Limits{Requests: 9, Connections: 9, RequestBytes: 99, ResponseBytes: 99}, nil), t, n}
	t.Cleanup(func() { o.Close() })
	o.allow("http://a.test")
	return o
}

func (o overtaking) allow(url string, methods ...string) {
	service, err1 := policy.ParseService(url)
	p, err2 := o.network.Prepare(o.t.Context(), []Rule{{Service: service, Methods: methods}})
	if err := errors.Join(err1, err2); err != nil {
		o.t.Fatal(err)
	}
	o.Replan(p)
}

func (o overtaking) start(method, path string, body io.Reader) *exchange {
	plan := o.plan.Load()
	x, err := o.begin(o.t.Context(), plan, plan.decide(httptest.NewRequest(method, "http://a.test"+path, body)), "", 0, 0)
	if err != nil {
		o.t.Fatal(err)
	}
	return x
}

// socket returns a new socket, and a function that reports whether it has been closed.
func (o overtaking) socket() (httptrace.GotConnInfo, func() bool) {
	ours, _ := net.Pipe()
	sock, _ := o.track(o.t.Context(), ours)
	return httptrace.GotConnInfo{Conn: sock}, func() bool { return ours.SetDeadline(time.Time{}) != nil }
}

func TestAReplanOvertakesARequest(t *testing.T) {
	o := newOvertaking(t)
	req, old := httptest.NewRequest("GET", "http://a.test/a", nil), o.plan.Load()
	x := o.start("GET", "/a", nil)
	o.allow("http://a.test/b")
	if _, err := o.begin(t.Context(), old, old.decide(req), "", 0, 0); !errors.Is(err, OutsidePrefix) || o.open != 0 {
		t.Errorf("before it began: %v, with %d open", err, o.open)
	}
	if _, err := o.dial(context.WithoutCancel(x.ctx), "127.0.0.1", 1, true); !errors.Is(err, OutsidePrefix) || len(o.holds) != 0 {
		t.Errorf("before its dial: %v", err)
	}
	conn, closed := o.socket()
	if x.gotConn(conn); !closed() || len(o.sockets) != 0 {
		t.Error("before it was written: its connection is open")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if err := o.awaitRetry(ctx, req, time.Now().Add(time.Hour)); err != nil {
		t.Errorf("before its wait for a retry: %v", err)
	}
}

func TestADialThatIsCutSaysWhy(t *testing.T) {
	o, replanned := newOvertaking(t), make(chan struct{})
	o.network.dialer = dialerFunc(func(ctx context.Context) (net.Conn, error) {
		go func() { o.allow("http://a.test/b"); close(replanned) }()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	_, err := o.dial(context.WithoutCancel(o.start("GET", "/a", nil).ctx), "127.0.0.1", 1, true)
	if <-replanned; !errors.Is(err, OutsidePrefix) || len(o.holds) != 0 {
		t.Errorf("got %v, with %d holds", err, len(o.holds))
	}
}

func TestAConnectionThatOpensAfterItsReplanIsClosed(t *testing.T) {
	o := newOvertaking(t)
	x := o.start("GET", "/a", nil)
	o.allow("http://a.test/b")
	ours, _ := net.Pipe()
	_, err := o.track(context.WithoutCancel(x.ctx), ours)
	if !errors.Is(err, OutsidePrefix) || len(o.sockets) != 0 || ours.SetDeadline(time.Time{}) == nil {
		t.Errorf("got %v, with %d sockets", err, len(o.sockets))
	}
}

func TestASharedConnectionGoesWithItsLastAdmittedRequest(t *testing.T) {
	o := newOvertaking(t)
	conn, closed := o.socket()
	o.start("GET", "/a", nil).gotConn(conn)
	done := o.start("GET", "/b", nil)
	done.gotConn(conn)
	done.end(errFinished)
	if o.allow("http://a.test/b"); !closed() {
		t.Error("it is open")
	}
}

func TestReplanCutsABodyThatIsNoLongerAllowed(t *testing.T) {
	o := newOvertaking(t)
	unknown := func() io.Reader { return io.MultiReader(strings.NewReader("x")) }
	cut := map[*exchange]bool{o.start("GET", "/", unknown()): true, o.start("GET", "/", http.NoBody): false, o.start("POST", "/", unknown()): false}
	o.allow("http://a.test", "GET", "POST")
	cut[o.start("GET", "/", unknown())] = false // whose body is watched
	o.allow("http://a.test", "GET", "POST")
	for x, want := range cut {
		if got := errors.Is(context.Cause(x.ctx), Body); got != want {
			t.Errorf("%+v: cut is %t", x.call, got)
		}
	}
}
