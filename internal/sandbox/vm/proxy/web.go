package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"

	"golang.org/x/sync/semaphore"

	"example.com/cordon/internal/egress"
)

// Bounds on what HTTP/2 clients can make the host hold. They multiply.
const (
	maxHTTP2Clients = 128
	maxStreams      = 100
	maxHTTP2Head    = 64 << 10
)

// webs are a server for each version of HTTP.
type webs struct {
	http1, http2 *web
	http2Clients *semaphore.Weighted
}

// startWebs serves until ctx ends.
func startWebs(ctx context.Context, session *egress.Session) *webs {
	http2 := &http.Server{
		Protocols: new(http.Protocols), MaxHeaderBytes: maxHTTP2Head,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: bufferSize},
	}
	http2.Protocols.SetUnencryptedHTTP2(true) // any TLS has been taken off
	return &webs{
		http1:        startWeb(ctx, session, &http.Server{MaxHeaderBytes: 3 * maxHead}), // the headReader has the real bound
		http2:        startWeb(ctx, session, http2),
		http2Clients: semaphore.NewWeighted(maxHTTP2Clients),
	}
}

// serve returns once it is done with c, and says what it refused, if the session cannot.
func (w *webs) serve(c *client) (trouble string) {
	c.start()
	if c.heads != nil {
		w.http1.serve(c)
		if c.heads.unserved.Load() {
			return "a request was not valid HTTP/1.1, or its head was over 256 KiB or 1,000 lines; to send it as it is"
		}
		return ""
	}
	if !w.http2Clients.TryAcquire(1) {
		return "the VM had 128 HTTP/2 connections open, and one more was reset; if it needs more"
	}
	defer w.http2Clients.Release(1)
	w.http2.serve(c)
	return ""
}

// A web is an HTTP server whose listener is the guest.
type web struct {
	ctx     context.Context
	clients chan *accepted
	forward httputil.ReverseProxy
}

// An accepted is a client that the server has, until it closes released.
type accepted struct {
	*client
	released chan struct{}
	hijacked bool
}

type clientKey struct{}

func clientOf(r *http.Request) *accepted { return r.Context().Value(clientKey{}).(*accepted) }

func startWeb(ctx context.Context, session *egress.Session, server *http.Server) *web {
	quiet := log.New(io.Discard, "", 0) // its lines would quote the guest
	w := &web{ctx: ctx, clients: make(chan *accepted), forward: httputil.ReverseProxy{
		Rewrite: address, Transport: session, ErrorHandler: refuse, BufferPool: new(buffers), ErrorLog: quiet,
	}}
	server.Handler, server.DisableGeneralOptionsHandler, server.ErrorLog = w, true, quiet
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, clientKey{}, c) }
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch c := conn.(*accepted); {
		case state == http.StateIdle && c.heads != nil:
			c.heads.expectHead()
		case state == http.StateHijacked:
			c.hijacked = true
			c.heads.expectBody(math.MaxInt64)
		case state == http.StateClosed:
			close(c.released)
		}
	}
	go func() { _ = server.Serve(w) }()
	return w
}

// serve returns once the server is done with c.
func (w *web) serve(c *client) {
	a := &accepted{client: c, released: make(chan struct{})}
	select {
	case w.clients <- a:
		<-a.released
	case <-w.ctx.Done():
	}
}

func (w *web) Accept() (net.Conn, error) {
	select {
	case c := <-w.clients:
		return c, nil
	case <-w.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (w *web) Close() error   { return nil }
func (w *web) Addr() net.Addr { return &net.TCPAddr{} }

func (w *web) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	c := clientOf(r)
	c.asked.Store(true)
	out.Header()["Content-Type"] = nil // or the server would guess one
	if c.heads == nil {
		out.Header()["Content-Length"] = nil // or it would add one
		w.relay(out, r)
		return
	}
	c.heads.accept(r)
	ctx, cancel := c.watch(r.Context())
	defer func() {
		if cancel(); c.hijacked {
			close(c.released)
		}
	}()
	// A service may answer while the request's body is still on its way.
	_ = http.NewResponseController(out).EnableFullDuplex()
	w.relay(out, r.WithContext(ctx))
}

// relay passes on each part of a response as it comes. One with no body goes in
// one piece, because gRPC reads a status only in the frame that ends the stream.
func (w *web) relay(out http.ResponseWriter, r *http.Request) {
	forward := w.forward
	forward.ModifyResponse = func(resp *http.Response) error {
		if resp.ContentLength != 0 {
			forward.FlushInterval = -1
		}
		return nil
	}
	forward.ServeHTTP(out, r)
}

// address says where the guest connected. The session compares Host and the TLS
// name with that. It also decides what is sent, so it gets all that was written.
func address(r *httputil.ProxyRequest) {
	c := clientOf(r.In)
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.TLS = c.origin.Scheme(), c.origin.Authority(), c.tls
	r.Out.URL.RawQuery, r.Out.Header, r.Out.Trailer = r.In.URL.RawQuery, r.In.Header.Clone(), r.In.Trailer
	if c.heads != nil {
		c.heads.restore(r.Out)
	}
	if r.Out.Body != nil {
		r.Out.Body = io.NopCloser(r.Out.Body) // closing it would wait for the guest
	}
}

// refuse answers for a service that was not reached. A session's errors are safe to show to the task.
func refuse(out http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, egress.ErrDenied) {
		status = http.StatusForbidden
	}
	body := "cordon: " + clientOf(r).origin.String() + ": " + err.Error() + "\n"
	h := out.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	if r.ProtoMajor == 1 {
		h.Set("Connection", "close") // the request's body is unread
	}
	out.WriteHeader(status)
	_, _ = io.WriteString(out, body)
}

// buffers are for copying responses.
type buffers struct{ pool sync.Pool }

const bufferSize = 64 << 10

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[bufferSize]byte)(buf)) }
