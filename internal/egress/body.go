package egress

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"
)

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// attachBody gives out the body and trailers of req, under x's budget.
func (x *exchange) attachBody(out, req *http.Request, v verdict, closeBody func() error) {
	if !hasBody(req) {
		if canonical(req.Header).Get("Content-Length") == "0" {
			// The transport would drop that header from a DELETE or a MKCOL.
			out.Body, out.TransferEncoding = http.NoBody, []string{"identity"}
		}
		return
	}
	if req.Trailer != nil {
		// With this settled, the transport writes the names before it reads the body.
		out.Trailer, out.TransferEncoding = x.trailers(req), []string{"chunked"}
	}
	out.ContentLength = req.ContentLength
	wrap := func(body io.Reader, closeBody func() error) io.ReadCloser {
		return &requestBody{x: x, req: req, body: body, close: closeBody, forbidden: v.forbidsBody(req), trailer: out.Trailer}
	}
	out.Body = wrap(req.Body, closeBody)
	context.AfterFunc(x.ctx, func() { _ = closeBody() }) // the transport waits for a Read in progress
	if req.GetBody != nil {
		out.GetBody = func() (io.ReadCloser, error) { // for a retry on a connection that had gone stale
			body, err := req.GetBody()
			if err != nil {
				return nil, err
			}
			return wrap(body, body.Close), nil
		}
	}
}

// trailers returns those of req that may be sent. A server may take them for
// headers, and they come too late to be judged as such.
func (x *exchange) trailers(req *http.Request) http.Header {
	h := x.passable(req.Trailer)
	for name := range h {
		if !httpguts.ValidTrailerHeader(name) || slices.Contains(overrides, folded(name)) {
			delete(h, name)
			x.noteRemoved(name)
		}
	}
	return h
}

// A requestBody is a task's body, as the transport reads it.
type requestBody struct {
	x         *exchange
	req       *http.Request
	body      io.Reader
	close     func() error
	forbidden bool
	trailer   http.Header // filled at the end, if it is not nil
	tail      []byte      // the last bytes read, in which a placeholder may have begun
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if n > 0 && b.forbidden {
		return 0, b.x.fail(Body)
	}
	if err := b.x.spend(Traffic{Sent: int64(n)}); err != nil {
		return 0, err
	}
	b.watch(p[:n])
	if errors.Is(err, io.EOF) && b.trailer != nil {
		if err := b.finish(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// watch looks for placeholders. They are not swapped in a body, which a service
// is apt to store and show again.
func (b *requestBody) watch(sent []byte) {
	const remedy = "a value goes only in the headers, path or query, so send it there"
	seam := slices.Concat(b.tail, sent[:min(len(sent), maxPlaceholder)])
	b.x.notePlaceholders(seam, "body", remedy)
	b.x.notePlaceholders(sent, "body", remedy)
	b.tail = lastBytes(append(b.tail, lastBytes(sent)...))
}

func lastBytes(b []byte) []byte { return b[max(0, len(b)-maxPlaceholder):] }

// finish checks the trailers, and hands them to the transport.
func (b *requestBody) finish() error {
	if !validFields(b.req.Trailer) {
		return b.x.fail(Malformed)
	}
	h := b.x.trailers(b.req)
	if err := b.x.spend(Traffic{Sent: headerSize(h)}); err != nil {
		return err
	}
	for _, values := range h {
		for _, v := range values {
			b.watch([]byte(v))
		}
	}
	maps.Copy(b.trailer, h)
	b.trailer = nil // the transport may read again after the end
	return nil
}

func (b *requestBody) Close() error { return b.close() }
