package serve

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"

	"example.com/cordon/internal/text"
)

// maxUnsent is how many bytes of results may wait for their clients before new calls are turned away.
const maxUnsent = 512 << 20

// A queue bounds what the server holds for calls. They wait inside package cordon, for their share of the machine.
type queue struct {
	calls  quota
	inputs quota // in bytes
	unsent atomic.Int64
}

type quota struct {
	most int64
	held atomic.Int64
}

func (q *quota) take(n int64) bool {
	for {
		held := q.held.Load()
		if held+n > q.most {
			return false
		}
		if q.held.CompareAndSwap(held, held+n) {
			return true
		}
	}
}

func (q *quota) giveBack(n int64) { q.held.Add(-n) }

// readInput returns a request's body, whose capacity the caller must give back to
// the queue's inputs. Room is taken as bytes come, so a client holds none by a promise.
func (s *Server) readInput(w http.ResponseWriter, r *http.Request) (input []byte, _ *problem) {
	body := http.MaxBytesReader(w, r.Body, s.cfg.MaxBody)
	most := s.cfg.MaxBody + 1 // with room to find the end
	if r.ContentLength >= 0 {
		most = r.ContentLength + 1
	}
	var err error
	if r.ContentLength > s.cfg.MaxBody {
		err = &http.MaxBytesError{}
	}
	for err == nil {
		if len(input) == cap(input) {
			size := min(max(2*int64(len(input)), piece), most)
			if !s.queue.inputs.take(size - int64(len(input))) {
				s.queue.inputs.giveBack(int64(len(input)))
				_, _ = io.Copy(io.Discard, body) // or a client that is still sending would see a broken connection
				return nil, busy.errorf("the server holds as much input as it may")
			}
			input = append(make([]byte, 0, size), input...)
		}
		var n int
		n, err = body.Read(input[len(input):cap(input)])
		input = input[:len(input)+n]
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return input, tooLarge.errorf("the body is larger than the server's --max-body of %s", text.Size(s.cfg.MaxBody))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return input, tooSlow.errorf("the body came too slowly: each %s must take at most %v", text.Size(piece), s.patience)
	} else if !errors.Is(err, io.EOF) {
		return input, badInput.errorf("the body broke off, or its chunks are malformed")
	}
	return input, nil
}
