package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"unicode/utf8"
)

// HTTP reaches the services that the task's contract lists. Bodies stream,
// and goroutines may have several requests in flight. Outside Cordon every
// request fails: in a unit test, replace HTTP.Transport.
var HTTP = &http.Client{Transport: transport{}}

// ErrDenied is in the error of a request that the contract does not allow.
var ErrDenied = errors.New("request denied")

// The operations and results of the host's import.
const (
	opOpen = iota + 1
	opWrite
	opResponse
	opRead
	opError
	opClose
	opWait

	again  = -1
	denied = -2
	failed = -3

	maxData = 64 << 10
	// A wait stops every goroutine, so it must be short enough for their timers.
	waitMillis = 5
	// A task with nothing else to do is woken by the answer, and each wake before that is wasted.
	idleWaitMillis = 100
)

type transport struct{}

func (transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x, err := open(req)
	if hasBody := req.Body != nil && req.Body != http.NoBody; hasBody && err != nil {
		req.Body.Close()
	} else if hasBody {
		go x.send(req.Body)
	}
	if err != nil {
		return nil, err
	}
	var head struct {
		Status int
		Header http.Header
		Length int64
	}
	buf := make([]byte, maxData)
	n, err := x.do(opResponse, buf)
	if err == nil {
		err = json.Unmarshal(buf[:n], &head)
	}
	if err != nil {
		x.Close()
		return nil, err
	}
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", head.Status, http.StatusText(head.Status)),
		StatusCode: head.Status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: head.Header, ContentLength: head.Length, Body: x, Request: req,
	}, nil
}

// An exchange is one request in flight, and its response's body.
type exchange struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	handle int32
	ended  bool // the body was read to its end

	cancellable bool // by the request's own context
}

func open(req *http.Request) (*exchange, error) {
	length := req.ContentLength
	if req.Body == nil || req.Body == http.NoBody {
		length = 0
	} else if length == 0 {
		length = -1
	}
	for name, values := range req.Header {
		if !utf8.ValidString(strings.Join(values, ",")) { // JSON would change it
			return nil, errors.New("the header " + name + " is not UTF-8; percent-encode it")
		}
	}
	head, err := json.Marshal(map[string]any{"method": req.Method, "url": written(*req.URL), "header": req.Header, "length": length})
	if err != nil {
		return nil, err
	}
	if len(head) > maxData {
		return nil, errors.New("the URL and headers are larger than 64 KiB")
	}
	x := &exchange{cancellable: req.Context().Done() != nil}
	x.ctx, x.cancel = context.WithCancelCause(req.Context())
	n, err := x.do(opOpen, head)
	if err != nil {
		x.cancel(err)
		return nil, err
	}
	x.handle = int32(n)
	return x, nil
}

// written returns u with the escapes that its path was written with. Given a
// byte such as |, String would encode the path afresh, and turn %2F into /.
func written(u url.URL) string {
	if u.RawPath != u.EscapedPath() {
		parts := strings.Split(u.RawPath, "%")
		for i, part := range parts {
			parts[i] = (&url.URL{Path: part}).EscapedPath()
		}
		u.RawPath = strings.Join(parts, "%")
	}
	return u.String()
}

// do repeats an operation until the host can do it, letting other goroutines run.
func (x *exchange) do(op int32, buf []byte) (int, error) {
	for yield := true; x.ctx.Err() == nil; yield = !yield {
		switch n := host(op, x.handle, buf); {
		case n >= 0:
			return int(n), nil
		case n != again:
			text := make([]byte, 1024)
			return 0, &hostError{string(text[:max(host(opError, 0, text), 0)]), n == denied}
		case yield:
			runtime.Gosched()
		default:
			host(opWait, x.longestWait(runtime.NumGoroutine()), nil)
		}
	}
	return 0, context.Cause(x.ctx)
}

// longestWait is long only if no other goroutine needs to run, and no timer can cancel the request.
func (x *exchange) longestWait(goroutines int) int32 {
	if goroutines > 1 || x.cancellable {
		return waitMillis
	}
	return idleWaitMillis
}

// send streams the request's body. If the host stops taking it, the response says why.
func (x *exchange) send(body io.ReadCloser) {
	defer body.Close()
	buf := make([]byte, maxData)
	for {
		n, err := body.Read(buf)
		if n > 0 {
			if _, err := x.do(opWrite, buf[:n]); err != nil {
				return
			}
		}
		if errors.Is(err, io.EOF) {
			_, _ = x.do(opWrite, nil)
			return
		} else if err != nil {
			x.cancel(err)
			return
		}
	}
}

func (x *exchange) Read(p []byte) (int, error) {
	if x.ended {
		return 0, io.EOF
	}
	n, err := x.do(opRead, p)
	if err == nil && n == 0 && len(p) > 0 {
		x.ended = true
		x.Close()
		return 0, io.EOF
	}
	return n, err
}

func (x *exchange) Close() error {
	x.cancel(http.ErrBodyReadAfterClose)
	host(opClose, x.handle, nil)
	return nil
}

type hostError struct {
	text   string
	denied bool
}

func (e *hostError) Error() string        { return e.text }
func (e *hostError) Is(target error) bool { return e.denied && target == ErrDenied }
