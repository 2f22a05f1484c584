package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"syscall"

	"example.com/cordon"
)

// A problem is an error that has an HTTP status.
type problem struct {
	status  int
	message string
}

func (p *problem) Error() string { return p.message }

func refuse(status int, format string, args ...any) error {
	return &problem{status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

func unsupported(format string, args ...any) error {
	return refuse(http.StatusNotImplemented, "not supported by Cordon: "+format, args...)
}

var (
	errClosing   = refuse(http.StatusServiceUnavailable, "the server is stopping")
	errPrivate   = errors.New("the server could not do that; its standard error says why")
	errNoSandbox = refuse(http.StatusNotFound, "there is no such sandbox")
	// The SDKs know a sandbox that has ended by this status and the words "was not found".
	errNotRunning = refuse(http.StatusBadGateway, "the sandbox was not found running: it was killed or paused, or it timed out or stopped")
)

// isOfThisMachine reports whether err names a file or a Unix socket of the server's. What a guest says of its own is neither.
func isOfThisMachine(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	op, ofSocket := errors.AsType[*net.OpError](err)
	return ofFile || ofSocket && op.Net == "unix" && op.Op == "dial"
}

func statusOf(err error) int {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.status
	}
	for _, class := range []struct {
		err    error
		status int
	}{
		{fs.ErrNotExist, http.StatusNotFound},
		{fs.ErrExist, http.StatusConflict},
		{fs.ErrPermission, http.StatusForbidden},
		{syscall.ENOSPC, http.StatusInsufficientStorage},
		{cordon.ErrTimedOut, http.StatusGatewayTimeout},
		{cordon.ErrInvalid, http.StatusBadRequest},
		{cordon.ErrRefused, http.StatusForbidden},
	} {
		if errors.Is(err, class.err) {
			return class.status
		}
	}
	return http.StatusInternalServerError
}

// An object is a JSON object that is only ever written.
type object = map[string]any

// answer sends v as JSON, or only the status if v is nil.
func answer(w http.ResponseWriter, status int, v any) {
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	if v == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // or the client has gone
}

// fail sends err as the REST routes do.
func fail(w http.ResponseWriter, err error) {
	answer(w, statusOf(err), object{"code": statusOf(err), "message": err.Error()})
}
