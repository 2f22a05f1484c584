package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"

	"example.com/cordon/internal/text"
)

const maxFailures = 8

// What a task is told when the network fails. The real errors name addresses,
// routes and the proxy, and can quote a request with its secrets.
var (
	errFailed      = errors.New("egress: the connection to the service failed")
	errCertificate = errors.New("egress: the service's certificate is not trusted")
	errFinished    = errors.New("egress: the connection is closed")
)

// An exchange is one admitted request or tunnel, holding its share of the budget.
type exchange struct {
	hold
	session *Session
	service string
	request string          // for a Denial
	ctx     context.Context // done once the exchange ends; its cause is the task's error
	end     func(cause error)
}

// begin acts on a verdict of plan. The exchange ends with the session, with ctx, or by end.
func (s *Session) begin(ctx context.Context, plan *course, v verdict, request string, head, body int64) (*exchange, error) {
	if !v.admitted {
		return nil, s.deny(Denial{Reason: cmp.Or(v.reason, NotListed), Request: request, Allow: v.allow})
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	x := &exchange{hold: hold{claim: claim{plan, v.call}}, session: s, service: v.rule.Service.String(), request: request}
	if err := s.reserve(x.service, head, body); err != nil {
		return nil, x.report(err)
	}
	var cancel context.CancelCauseFunc
	x.ctx, cancel = context.WithCancelCause(context.WithValue(s.ctx, claimKey{}, x.claim))
	release := sync.OnceFunc(func() { s.release(x) })
	x.cut = func(reason error) {
		release()
		cancel(x.report(reason))
	}
	if err := s.keep(&x.hold); err != nil {
		x.cut(err)
		return nil, context.Cause(x.ctx)
	}
	stop := context.AfterFunc(ctx, func() {
		release()
		cancel(ctx.Err())
	})
	x.end = func(cause error) {
		stop()
		release()
		cancel(cause)
	}
	return x, nil
}

// fail ends x because of err, and returns the task's error.
func (x *exchange) fail(err error) error {
	if x.ctx.Err() == nil {
		x.end(x.report(err))
	}
	return context.Cause(x.ctx)
}

// report tells the caller about err, and returns what the task may know of it.
func (x *exchange) report(err error) error {
	if reason, ok := errors.AsType[Reason](err); ok {
		return x.session.deny(Denial{Reason: reason, Request: x.request})
	}
	if x.session.ctx.Err() != nil {
		return ErrClosed
	}
	told, detail := errFailed, "the connection broke, or the answer was not of the expected protocol"
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		told, detail = errCertificate, e.Err.Error()+" (--ca FILE adds a root)"
	} else if e, ok := errors.AsType[dialError](err); ok {
		detail = e.Error()
	} else if e, ok := errors.AsType[*net.OpError](err); ok {
		detail = e.Error()
	}
	x.session.noteLast(func(l *Last) { l.Broken = errors.Is(told, errFailed) })
	x.session.noteFailure(text.Escape(fmt.Sprintf("%s: %.400s", x.service, detail)))
	return told
}

func (s *Session) noteFailure(line string) { s.remember(&s.failures, line) }

// note tells the caller that the request will not arrive as the task meant it.
func (x *exchange) note(change string) { x.session.remember(&x.session.changes, x.service+": "+change) }

func (s *Session) remember(lines *[]string, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*lines) < maxFailures && !slices.Contains(*lines, line) {
		*lines = append(*lines, line)
	}
}

// Failures says why admitted requests failed, or did not arrive as they were
// meant: the first few distinct causes of each, safe to display. They are for
// the caller, not for the task or a receipt.
func (s *Session) Failures() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.failures, s.changes)
}

// spend charges t to the budget, and ends x if it does not fit.
func (x *exchange) spend(t Traffic) error {
	if err := x.session.spend(x.service, t); err != nil {
		return x.fail(err)
	}
	return nil
}

// read is r.Read for bytes from the service.
func (x *exchange) read(r io.Reader, p []byte) (int, error) {
	if err := context.Cause(x.ctx); err != nil {
		return 0, err
	}
	n, err := r.Read(p)
	if err := x.spend(Traffic{Received: int64(n)}); err != nil {
		return 0, err
	}
	return n, x.streamError(err)
}

// write is w.Write for bytes to the service.
func (x *exchange) write(w io.Writer, p []byte) (int, error) {
	if err := context.Cause(x.ctx); err != nil {
		return 0, err
	}
	if err := x.spend(Traffic{Sent: int64(len(p))}); err != nil {
		return 0, err
	}
	n, err := w.Write(p)
	return n, x.streamError(err)
}

func (x *exchange) streamError(err error) error {
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // a wrapped EOF is not a clean end
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return os.ErrDeadlineExceeded
	}
	return x.fail(err)
}
