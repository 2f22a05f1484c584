package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"

	"example.com/cordon/internal/egress"
)

// A web is an HTTP/1.1 server whose listener is the guest. It does not offer
// HTTP/2, so a connection holds one request at a time.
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

// startWeb serves until ctx ends.
func startWeb(ctx context.Context, gate *egress.Gate) *web {
	quiet := log.New(io.Discard, "", 0) // its lines would quote the guest
	w := &web{ctx: ctx, clients: make(chan *accepted), forward: httputil.ReverseProxy{
		Rewrite: address, Transport: gate, ErrorHandler: refuse,
		FlushInterval: -1, BufferPool: new(buffers), ErrorLog: quiet,
	}}
	server := &http.Server{
		Handler: w, MaxHeaderBytes: maxHead, DisableGeneralOptionsHandler: true, ErrorLog: quiet,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, clientKey{}, c) },
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch c := conn.(*accepted); state {
			case http.StateIdle:
				c.expect(false)
			case http.StateHijacked:
				c.hijacked = true
			case http.StateClosed:
				close(c.released)
			}
		},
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
	c.expect(true)
	ctx, cancel := c.watch(r.Context())
	defer func() {
		if cancel(); c.hijacked {
			close(c.released)
		}
	}()
	// A service may answer while the request's body is still on its way.
	_ = http.NewResponseController(out).EnableFullDuplex()
	out.Header()["Content-Type"] = nil // or the server would guess one
	w.forward.ServeHTTP(out, r.WithContext(ctx))
}

// address says where the guest connected. The gate compares Host and the TLS name with that.
func address(r *httputil.ProxyRequest) {
	c := clientOf(r.In)
	r.Out.URL.Scheme, r.Out.URL.Host = c.origin.Scheme(), c.origin.Authority()
	r.Out.URL.RawQuery = r.In.URL.RawQuery // as it was, even if it is no form
	r.Out.TLS = c.tls
	if r.Out.Body != nil {
		r.Out.Body = io.NopCloser(r.Out.Body) // closing it would wait for the guest
	}
}

// refuse answers for a service that was not reached. A gate's errors are fit for the task.
func refuse(out http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, egress.ErrDenied) {
		status = http.StatusForbidden
	}
	body := "cordon: " + clientOf(r).origin.String() + ": " + err.Error() + "\n"
	h := out.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	h.Set("Connection", "close") // the request's body is unread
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
