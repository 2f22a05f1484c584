package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// version is that of E2B's agent which the SDKs are told, and choose their features by.
	version = "0.5.7"
	// domain keeps a URL that an SDK makes for a sandbox's port from leading to E2B.
	domain = "not-supported-by-cordon.invalid"

	maxControl     = 256 << 10
	defaultTimeout = 5 * time.Minute
)

// Control returns the routes that create and manage sandboxes. The caller must check the server's token.
func (s *Server) Control() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, do func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.lastUse.Store(time.Now().UnixNano())
			err := do(w, r)
			if _, forClient := errors.AsType[*problem](err); forClient {
				fail(w, err)
			} else if err != nil { // which may name this machine's files
				s.cfg.Notice("cordon: %s: %v", pattern, err)
				fail(w, errPrivate)
			}
		})
	}
	route("POST /v2/sandboxes", s.create)
	route("GET /v2/sandboxes", s.list)
	route("GET /sandboxes/{id}", s.get)
	route("DELETE /sandboxes/{id}", changeRoute(s, func(b *sandbox, _ struct{}) (any, error) { return nil, b.destroy() }))
	route("POST /v2/sandboxes/{id}/connect", changeRoute(s, (*sandbox).onConnect))
	route("POST /sandboxes/{id}/timeout", changeRoute(s, (*sandbox).onTimeout))
	route("POST /sandboxes/{id}/pause", changeRoute(s, (*sandbox).onPause))
	route("/", func(_ http.ResponseWriter, r *http.Request) error {
		return unsupported("%.20s %.200s", r.Method, r.URL.EscapedPath())
	})
	return mux
}

// decode reads a request's body, which may be empty. A setting that v lacks is refused, since it would not be honoured.
func decode(r *http.Request, v any) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxControl+1))
	switch {
	case err != nil:
		return invalid("reading the request: %v", err)
	case len(body) > maxControl:
		return refuse(http.StatusRequestEntityTooLarge, "the request is larger than %d KiB", maxControl>>10)
	case len(body) == 0:
		return nil
	case !json.Valid(body):
		return invalid("the request is not JSON")
	}
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil {
		if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
			return unsupported("the setting %.80s", name)
		}
		return invalid("the request: %v", err)
	}
	return nil
}

var errMemory = unsupported("keeping memory or processes through a pause; only the disk is kept")

func (s *Server) create(w http.ResponseWriter, r *http.Request) error {
	var order struct {
		narrowing
		Template        string `json:"templateID"`
		Timeout         *int64
		Metadata        map[string]string
		EnvVars         map[string]string
		AutoPause       bool
		AutoPauseMemory bool
		AutoResume      struct{ Enabled bool }
	}
	if err := decode(r, &order); err != nil {
		return err
	}
	t := s.template(order.Template)
	switch {
	case t == nil:
		return refuse(http.StatusNotFound, "there is no template %.80q: a template is a --profile that cordon serve was started with", order.Template)
	case order.AutoPause && order.AutoPauseMemory:
		return errMemory
	case order.AutoResume.Enabled:
		return unsupported("resuming on traffic; connect to the sandbox to resume it")
	case r.Header.Get("Idempotency-Key") != "":
		return unsupported("an idempotency key")
	}
	c, whole, err1 := t.narrow(order.narrowing)
	env, err2 := pairs(order.EnvVars)
	d, err3 := t.lifetime(order.Timeout, time.Now())
	if err := cmp.Or(err1, err2, err3); err != nil {
		return err
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.work.Done()
	b, err := s.obtain(t, c, whole)
	if err != nil {
		return err
	}
	return b.changing(func() error {
		b.Created, b.Metadata, b.Env, b.AutoPause = time.Now().UTC(), order.Metadata, env, order.AutoPause
		write := b.save
		if b.AutoPause {
			write = b.keep
		}
		if err := cmp.Or(r.Context().Err(), write()); err != nil { // a client that has gone would never learn its ID
			s.report(b, b.destroy())
			return err
		}
		b.open(d)
		s.mu.Lock()
		s.sandboxes[b.id] = b
		s.mu.Unlock()
		s.lastUse.Store(time.Now().UnixNano())
		answer(w, http.StatusCreated, b.access())
		return nil
	})
}

// lifetime returns how much longer a sandbox that began to run at started is to, given the seconds that were asked for.
func (t *template) lifetime(seconds *int64, started time.Time) (time.Duration, error) {
	left := t.longest - time.Since(started).Truncate(time.Second)
	switch {
	case seconds == nil:
		return min(defaultTimeout, left), nil
	case *seconds < 1:
		return 0, invalid("a sandbox's timeout must be at least a second")
	case *seconds > int64(left/time.Second):
		return 0, refuse(http.StatusForbidden, "a sandbox of the template %s runs for at most %v at a time: ask for %d seconds or less", t.Name, t.longest, left/time.Second)
	}
	return time.Duration(*seconds) * time.Second, nil
}

// changeRoute makes a route that changes the state of one sandbox.
func changeRoute[Order any](s *Server, do func(*sandbox, Order) (any, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		var order Order
		b, err := s.find(r.PathValue("id"))
		if err := cmp.Or(err, decode(r, &order)); err != nil {
			return err
		}
		if err := s.begin(); err != nil {
			return err
		}
		defer s.work.Done()
		var result any
		err = b.changing(func() (err error) {
			result, err = do(b, order)
			return err
		})
		if err == nil && result == nil {
			answer(w, http.StatusNoContent, nil)
		} else if err == nil {
			answer(w, http.StatusOK, result)
		}
		return err
	}
}

// onConnect resumes the sandbox or, if it is running, can only put off its end.
func (b *sandbox) onConnect(order struct {
	Timeout *int64
	Memory  bool
}) (any, error) {
	if order.Memory {
		return nil, errMemory
	}
	if b.life == nil {
		b.started = time.Now()
	}
	d, err := b.template.lifetime(order.Timeout, b.started)
	switch {
	case err != nil:
	case b.life == nil:
		err = b.resume(d)
	default:
		if end := time.Now().Add(d); end.After(b.end) {
			b.expireAt(end)
		}
		err = b.vm.Start(b.server.ctx) // which does nothing, unless its VM has crashed
	}
	return b.access(), err
}

var errPaused = refuse(http.StatusConflict, "the sandbox is paused: connect to it to resume it")

func (b *sandbox) onTimeout(order struct{ Timeout int64 }) (any, error) {
	if b.life == nil {
		return nil, errPaused
	}
	d, err := b.template.lifetime(&order.Timeout, b.started)
	if err == nil {
		b.expireAt(time.Now().Add(d))
	}
	return nil, err
}

func (b *sandbox) onPause(order struct{ Memory bool }) (any, error) {
	switch {
	case order.Memory:
		return nil, errMemory
	case b.life == nil:
		return nil, errPaused
	}
	return nil, b.pause()
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) error {
	b, err := s.find(r.PathValue("id"))
	if err == nil {
		answer(w, http.StatusOK, b.access())
	}
	return err
}

// describe returns what a list has of the sandbox.
func (b *sandbox) describe() object {
	life, end := b.state()
	state, onTimeout := "running", "kill"
	if life == nil {
		state = "paused"
	}
	if b.AutoPause {
		onTimeout = "pause"
	}
	info := object{
		"sandboxID": b.id, "templateID": b.Template, "alias": b.Template, "clientID": "cordon", "envdVersion": version, "domain": domain,
		"state": state, "startedAt": b.Created, "endAt": end.UTC(), "expiresAt": nil, "pausedRetentionSeconds": nil,
		"cpuCount": b.CPUs, "memoryMB": b.Memory >> 20, "diskSizeMB": b.template.Command.Disk >> 20,
		"lifecycle": object{"onTimeout": onTimeout, "autoResume": false},
	}
	if b.Metadata != nil {
		info["metadata"] = b.Metadata
	}
	return info
}

// access is describe, with the token for commands and files.
func (b *sandbox) access() object {
	info := b.describe()
	info["envdAccessToken"] = b.token
	return info
}
