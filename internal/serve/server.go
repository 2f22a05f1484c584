// Package serve offers endorsed functions over HTTP, and is the front door for
// sandboxes. A client chooses a function and its input; all else is fixed at launch.
package serve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"runtime"
	"strings"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// Config is all that a Server is allowed. A limit that is 0 has its default.
type Config struct {
	Bundles []*cordon.Bundle
	Options cordon.Options
	Token   string

	MaxBody  int64         // of one call
	MaxCalls int           // that run or wait at once
	MaxWait  time.Duration // of one call, for room on the machine

	// Private are folders whose paths are cut out of what a client is told.
	Private []string
	Notice  func(format string, args ...any)
}

const (
	maxHeader = 16 << 10
	// patience is how long a client may take over its headers, and over each piece of a body or response.
	patience = 5 * time.Second
	// A sandbox's client may make its upload, or use its download, as it goes.
	sandboxPatience = time.Minute
	// sandboxGrace is how long a sandbox's requests may go on once the server drains. Some never end.
	sandboxGrace = 5 * time.Second
)

// A Server answers requests. Close it.
type Server struct {
	cfg           Config
	functions     map[string]*function // by path
	routes        *http.ServeMux
	control, data http.Handler
	queue         queue
	errors        counters
	hide          func(string) string
	patience      time.Duration
}

// New prepares every function of the bundles. One that cannot be offered is left out, with a notice.
func New(cfg Config) (*Server, error) {
	switch {
	case cfg.Token == "" || strings.ContainsFunc(cfg.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fault.Invalid("$CORDON_TOKEN must be printable ASCII, with no space or line break")
	case cfg.MaxBody < 0 || cfg.MaxBody > value.MaxSize:
		return nil, fault.Invalid("--max-body can be at most %s", text.Size(value.MaxSize))
	case cfg.MaxCalls < 0 || cfg.MaxWait < 0:
		return nil, fault.Invalid("--max-calls and --max-wait cannot be negative")
	}
	cfg.MaxBody, cfg.MaxWait = cmp.Or(cfg.MaxBody, 32<<20), cmp.Or(cfg.MaxWait, 30*time.Second)
	cfg.MaxCalls = cmp.Or(cfg.MaxCalls, 128*runtime.GOMAXPROCS(0))
	s := &Server{cfg: cfg, functions: map[string]*function{}, routes: http.NewServeMux(), hide: hider(cfg.Private), patience: patience}
	s.queue.calls.most, s.queue.inputs.most = int64(cfg.MaxCalls), max(4*cfg.MaxBody, 128<<20)
	if err := s.prepare(); err != nil {
		s.Close()
		return nil, err
	}
	s.routes.HandleFunc("/v1/", s.call)
	s.routes.HandleFunc("/openapi.json", s.get(s.openAPI))
	s.routes.HandleFunc("/metrics", s.get(s.metrics))
	return s, nil
}

// Mount adds sandboxes, before Serve. data gets each request that has the header
// E2b-Sandbox-Id, and must check that sandbox's own token. control gets every other
// request that has the server's token, and is for none of the server's own routes.
func (s *Server) Mount(control, data http.Handler) { s.control, s.data = control, data }

// Serve answers on l until ctx ends, and then until each call that it has taken is answered.
func (s *Server) Serve(ctx context.Context, l *Listener) error {
	streams, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.answer(streams, l, w, r) }),
		ReadHeaderTimeout: s.patience,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeader,
		ConnState:         l.connections.track,
		ErrorLog:          log.New(complaints(s.cfg.Notice), "", 0),

		DisableGeneralOptionsHandler: true,
	}
	broken := make(chan error, 1)
	go func() { broken <- server.Serve(l) }()
	var err error
	select {
	case err = <-broken:
	case <-ctx.Done():
	}
	if n := s.queue.calls.held.Load(); n > 0 {
		s.cfg.Notice("finishing %s first; a signal more stops at once", text.Count(n, "call"))
	}
	defer time.AfterFunc(sandboxGrace, endStreams).Stop()
	return errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
}

// answer is the way of every request: first where it is from, then whose it is, then what it asks.
func (s *Server) answer(streams context.Context, l *Listener, w http.ResponseWriter, r *http.Request) {
	paced := pace(w, r, s.patience)
	defer paced.renew()
	w, r = paced, paced.request
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	mounted := func(h http.Handler) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(streams, cancel)()
		paced.patience = sandboxPatience
		h.ServeHTTP(w, r.WithContext(ctx))
	}
	own, pattern := s.routes.Handler(r)
	switch foreign := l.checkSource(r); {
	case foreign != nil:
		s.turnAway(w, foreign)
	case r.URL.Path == "/healthz":
		s.get(func(w http.ResponseWriter) { _, _ = io.WriteString(w, "ok\n") })(w, r)
	case pattern == "" && s.data != nil && r.Header.Get("E2b-Sandbox-Id") != "":
		mounted(s.data)
	case !hasToken(r, s.cfg.Token):
		w.Header().Set("WWW-Authenticate", "Bearer")
		s.turnAway(w, unauthorized.errorf("the token is missing or wrong: send the server's $CORDON_TOKEN as Authorization: Bearer TOKEN, or in X-API-Key"))
	case pattern != "":
		own.ServeHTTP(w, r)
	case s.control != nil:
		mounted(s.control)
	default:
		s.fail(w, notFound.errorf("there is no route %.100q; /openapi.json lists them", r.URL.Path), "")
	}
}

// get makes a route of a page.
func (s *Server) get(page func(http.ResponseWriter)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			s.fail(w, badMethod.errorf("use GET"), "")
			return
		}
		page(w)
	}
}

// Close stops the executors.
func (s *Server) Close() {
	for _, f := range s.functions {
		if f.Function != nil {
			f.Close()
		}
	}
}

// complaints passes on what net/http logs, but for failed handshakes, which any stranger can cause.
type complaints func(string, ...any)

func (c complaints) Write(line []byte) (int, error) {
	if !strings.Contains(string(line), "TLS handshake error") {
		c("%s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
