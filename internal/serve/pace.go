package serve

import (
	"io"
	"net/http"
	"slices"
	"time"
)

// piece is how much of a body or response a client must move before its time is renewed.
const piece = 64 << 10

// A paced exchange cuts off a client that is slow. Only time spent waiting for
// the client counts, so a call or a stream may take as long as it takes.
type paced struct {
	http.ResponseWriter
	request  *http.Request
	control  *http.ResponseController
	patience time.Duration

	body   io.ReadCloser
	ended  bool          // the body has
	read   int           // of this piece
	waited time.Duration // for it
}

func pace(w http.ResponseWriter, r *http.Request, patience time.Duration) *paced {
	p := &paced{ResponseWriter: w, request: r, control: http.NewResponseController(w), patience: patience, body: r.Body}
	if r.ContentLength != 0 {
		// net/http reads what a handler leaves, and judges that by the body that it made: hence the copy.
		_ = p.control.SetReadDeadline(time.Now().Add(patience))
		p.request = r.WithContext(r.Context())
		p.request.Body = p
	}
	return p
}

func (p *paced) Read(into []byte) (int, error) {
	if p.ended { // a deadline would now end the request's context
		return p.body.Read(into)
	}
	start := time.Now()
	_ = p.control.SetReadDeadline(start.Add(p.patience - p.waited))
	n, err := p.body.Read(into)
	if p.read, p.waited, p.ended = p.read+n, p.waited+time.Since(start), err != nil; p.read >= piece {
		p.read, p.waited = 0, 0
	}
	return n, err
}

func (p *paced) Close() error { return p.body.Close() }

func (p *paced) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, piece) {
		p.renew()
		n, err := p.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (p *paced) FlushError() error {
	p.renew()
	return p.control.Flush()
}

func (p *paced) Flush() { _ = p.FlushError() }

func (p *paced) Unwrap() http.ResponseWriter { return p.ResponseWriter }

// renew gives the client time for the next write, or for the last, which follows the handler.
func (p *paced) renew() { _ = p.control.SetWriteDeadline(time.Now().Add(p.patience)) }
