package e2b

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// This file is the Connect protocol, with JSON and no compression. A unary call is a plain
// body each way. In a stream, each message has a byte of flags and four of length before it.

const (
	unaryType, streamType = "application/json", "application/connect+json"
	endOfStream           = 2
	maxMessage            = 4 << 20
)

var codes = map[int]string{
	http.StatusBadRequest:            "invalid_argument",
	http.StatusUnauthorized:          "unauthenticated",
	http.StatusForbidden:             "permission_denied",
	http.StatusNotFound:              "not_found",
	http.StatusConflict:              "already_exists",
	http.StatusRequestEntityTooLarge: "invalid_argument",
	http.StatusTooManyRequests:       "resource_exhausted",
	http.StatusNotImplemented:        "unimplemented",
	http.StatusBadGateway:            "unavailable",
	http.StatusGatewayTimeout:        "deadline_exceeded",
}

func connectError(err error) object {
	return object{"code": cmp.Or(codes[statusOf(err)], "internal"), "message": err.Error()}
}

func (c *call) is(contentType string) bool {
	given, _, _ := strings.Cut(c.r.Header.Get("Content-Type"), ";")
	return strings.EqualFold(given, contentType)
}

// refuse sends err with its HTTP status.
func (c *call) refuse(err error) {
	if strings.Contains(c.r.URL.Path, ".") { // as in each service's name
		answer(c.w, statusOf(err), connectError(err))
	} else {
		fail(c.w, err)
	}
}

// fail sends err as the caller expects it.
func (c *call) fail(err error) {
	switch {
	case c.is(streamType):
		_ = c.send(endOfStream, object{"error": connectError(err)}) // or the client has gone
	case c.sent:
		panic(http.ErrAbortHandler) // or a part of a file would pass for all of it
	default:
		c.refuse(err)
	}
}

func unary[Request any](do func(*call, Request) (object, error)) func(*call) error {
	return func(c *call) error {
		if !c.is(unaryType) || cmp.Or(c.r.Header.Get("Content-Encoding"), "identity") != "identity" {
			return unsupported("a call that is not plain %s", unaryType)
		}
		var request Request
		if err := c.read(c.r.Body, c.r.ContentLength, &request); err != nil {
			return err
		}
		result, err := do(c, request)
		if err == nil {
			answer(c.w, http.StatusOK, result)
		}
		return err
	}
}

// receive reads the next message of a stream, or returns io.EOF.
func (c *call) receive(v any) error {
	if !c.is(streamType) {
		return unsupported("a stream that is not %s", streamType)
	}
	var head [5]byte
	switch _, err := io.ReadFull(c.r.Body, head[:]); {
	case errors.Is(err, io.EOF):
		return io.EOF
	case err != nil:
		return invalid("reading the request: %v", err)
	case head[0] != 0:
		return unsupported("a compressed message")
	}
	size := int64(binary.BigEndian.Uint32(head[1:]))
	return c.read(io.LimitReader(c.r.Body, size), size, v)
}

// receiveOnly reads the one message of a request. Only at its end does net/http notice a client that leaves.
func (c *call) receiveOnly(v any) error {
	if err := c.receive(v); errors.Is(err, io.EOF) {
		return invalid("the request has no message")
	} else if err != nil {
		return err
	}
	if _, err := io.ReadFull(c.r.Body, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return invalid("the request does not end after its message")
	}
	return nil
}

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "a message is larger than %d MiB: send it in parts, or as a file", maxMessage>>20)

// read decodes a message whose size, if known, is given. It counts as held until the next, or the end of the call.
func (c *call) read(r io.Reader, size int64, v any) error {
	if c.letGo(); size > maxMessage {
		return errTooLarge
	}
	if c.held = size; size < 0 {
		c.held = maxMessage
	}
	if c.life.held.Add(c.held) > maxHeld {
		return refuse(http.StatusTooManyRequests, "%d MiB of messages are already waiting for the sandbox", maxHeld>>20)
	}
	message, err := io.ReadAll(io.LimitReader(r, maxMessage+1))
	if len(message) > maxMessage {
		return errTooLarge
	}
	if err := cmp.Or(err, json.Unmarshal(message, v)); err != nil {
		return invalid("reading the request: %v", err)
	}
	return nil
}

func (c *call) letGo() {
	c.life.held.Add(-c.held)
	c.held = 0
}

// send writes one message of a stream.
func (c *call) send(flags byte, v any) error {
	message, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if !c.sent {
		c.sent = true
		c.w.Header().Set("Content-Type", streamType)
	}
	if _, err := c.w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)); err != nil {
		return err
	}
	return http.NewResponseController(c.w).Flush()
}

// timeout returns the limit that the caller set, or 0.
func (c *call) timeout() (time.Duration, error) {
	ms, err := strconv.ParseUint(cmp.Or(c.r.Header.Get("Connect-Timeout-Ms"), "0"), 10, 40)
	if err != nil {
		return 0, invalid("Connect-Timeout-Ms must be a number of milliseconds")
	}
	return time.Duration(ms) * time.Millisecond, nil
}
