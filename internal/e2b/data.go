package e2b

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon"
)

// What one sandbox can have at once.
const (
	maxCommands = 64
	maxRequests = 128
	maxHeld     = 16 << 20 // bytes of messages
)

// A life is a sandbox's time between a start and the next pause or kill.
type life struct {
	ctx            context.Context
	cancel         context.CancelFunc
	requests, held atomic.Int64
	listing        chan struct{} // admits one list of files or commands at a time, since each can be large

	mu       sync.Mutex
	commands []*command
}

func newLife(ctx context.Context) *life {
	l := &life{listing: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// A call is one request to a running sandbox.
type call struct {
	box  *sandbox
	life *life
	ctx  context.Context // ends with the request or the life
	w    http.ResponseWriter
	r    *http.Request
	user string // "" for the sandbox's own
	held int64  // its part of life.held
	sent bool   // whether the answer has begun
}

var routes = map[string]func(*call) error{
	"GET /health": (*call).health,
	"GET /files":  (*call).download,
	"POST /files": (*call).upload,

	"POST /process.Process/Start":       (*call).start,
	"POST /process.Process/Connect":     (*call).attach,
	"POST /process.Process/StreamInput": (*call).streamInput,
	"POST /process.Process/List":        unary((*call).listCommands),
	"POST /process.Process/SendInput":   unary((*call).sendInput),
	"POST /process.Process/CloseStdin":  unary((*call).closeStdin),
	"POST /process.Process/SendSignal":  unary((*call).signal),
	"POST /process.Process/Update":      unary((*call).resize),

	"POST /filesystem.Filesystem/Stat":    unary((*call).stat),
	"POST /filesystem.Filesystem/ListDir": unary((*call).listDir),
	"POST /filesystem.Filesystem/MakeDir": unary((*call).makeDir),
	"POST /filesystem.Filesystem/Move":    unary((*call).move),
	"POST /filesystem.Filesystem/Remove":  unary((*call).remove),
}

// Data returns the routes for requests that name a sandbox in E2b-Sandbox-Id. It checks that sandbox's own token.
func (s *Server) Data() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{w: w, r: r}
		if err := c.admit(s); err != nil {
			w.Header().Set("Connection", "close") // so as not to wait for its body
			c.refuse(err)
			return
		}
		s.lastUse.Store(time.Now().UnixNano())
		if err := c.serve(); err != nil {
			if c.life.ctx.Err() != nil || errors.Is(err, cordon.ErrStopped) {
				err = errNotRunning
			} else if isOfThisMachine(err) {
				s.report(c.box, err)
				err = errPrivate
			}
			c.fail(err)
		}
	})
}

func (c *call) admit(s *Server) (err error) {
	if c.box, err = s.find(c.r.Header.Get("E2b-Sandbox-Id")); err != nil {
		return errNotRunning
	}
	if subtle.ConstantTimeCompare([]byte(c.r.Header.Get("X-Access-Token")), []byte(c.box.token)) != 1 {
		return refuse(http.StatusUnauthorized, "X-Access-Token is not this sandbox's token: connect to the sandbox to get that")
	}
	if c.life, _ = c.box.state(); c.life == nil {
		return errNotRunning
	}
	return nil
}

func (c *call) serve() (err error) {
	const agentPort = "49983" // where E2B has its agent
	do := routes[c.r.Method+" "+c.r.URL.Path]
	switch {
	case cmp.Or(c.r.Header.Get("E2b-Sandbox-Port"), agentPort) != agentPort:
		return unsupported("reaching a port of a sandbox")
	case do == nil:
		return unsupported("%.20s %.200s", c.r.Method, c.r.URL.EscapedPath())
	}
	defer c.life.requests.Add(-1)
	if c.life.requests.Add(1) > maxRequests {
		return refuse(http.StatusTooManyRequests, "the sandbox already has %d requests", maxRequests)
	}
	user, _, _ := c.r.BasicAuth()
	if c.user, err = c.box.user(cmp.Or(c.r.URL.Query().Get("username"), user)); err != nil {
		return err
	}
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithCancel(c.r.Context())
	defer cancel()
	cut := make(chan struct{})
	spare := context.AfterFunc(c.life.ctx, func() { // a client that neither reads nor writes must not outlast its sandbox
		defer close(cut)
		cancel()
		soon, control := time.Now().Add(time.Second), http.NewResponseController(c.w)
		_, _ = control.SetReadDeadline(soon), control.SetWriteDeadline(soon) // or the connection has gone
	})
	defer func() {
		if c.letGo(); !spare() {
			<-cut
		}
	}()
	return do(c)
}

// turnToList waits until no other list is being made or sent.
func (c *call) turnToList() error {
	select {
	case c.life.listing <- struct{}{}:
		context.AfterFunc(c.ctx, func() { <-c.life.listing }) // once the answer has been sent
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func (c *call) health() error {
	if c.box.vm.Info(c.ctx).State != "running" {
		return errNotRunning
	}
	answer(c.w, http.StatusNoContent, nil)
	return nil
}
