package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/turns"
)

// A handLane is a task's requests, with the test for their lane.
type handLane struct {
	*testing.T
	*requests
	sent chan *http.Request
}

func withRequests(t *testing.T, body io.Reader, test func(l handLane)) {
	synctest.Test(t, func(t *testing.T) {
		l := handLane{t, &requests{ctx: t.Context(), actor: new(turns.Actor)}, make(chan *http.Request, 1)}
		l.transport = roundTrip(func(r *http.Request) (*http.Response, error) {
			l.sent <- r
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
		})
		defer l.close()
		l.want(wire.OpOpen, []byte(`{"method":"POST","url":"http://service.invalid/","length":-1}`), 1)
		test(l)
	})
}

func (l handLane) do(op wire.Op, buf []byte) int {
	defer synctest.Wait()
	return int(l.serve(wire.PackHTTP(op, 1, buf)).A)
}

func (l handLane) want(op wire.Op, buf []byte, want int) {
	l.Helper()
	if got := l.do(op, buf); got != want {
		l.Errorf("operation %d gave %d, want %d", op, got, want)
	}
}

func (l handLane) commit() {
	l.Commit()
	synctest.Wait()
}

func TestARequestActsAtACommitAndIsSeenAtARefresh(t *testing.T) {
	withRequests(t, strings.NewReader("body"), func(l handLane) {
		buf := make([]byte, 100)
		if len(l.sent) > 0 {
			l.Error("it was sent before the commit")
		}
		l.commit()
		request := <-l.sent
		l.want(wire.OpResponse, buf, wire.Again)
		l.want(wire.OpRead, buf, wire.Again)
		if !l.Refresh() || l.Refresh() || l.do(wire.OpResponse, buf) <= 0 {
			l.Error("the response was not news, once")
		}
		l.want(wire.OpRead, buf, 4)
		l.want(wire.OpRead, buf, 0)
		l.want(wire.OpClose, nil, 0)
		before := request.Context().Err()
		if l.commit(); fmt.Sprint(before, request.Context().Err()) != fmt.Sprint(nil, context.Canceled) {
			l.Errorf("it ended with %v before the commit, and %v after", before, request.Context().Err())
		}
	})
}

func TestARequestThatIsClosedInItsFirstTurnIsNeverSent(t *testing.T) {
	withRequests(t, http.NoBody, func(l handLane) {
		l.want(wire.OpClose, nil, 0)
		if left := len(l.changed); left > 0 {
			l.Errorf("%d are left", left)
		}
		if l.commit(); len(l.sent) > 0 {
			l.Error("it was sent")
		}
	})
}

func TestEachBodyIsHeldToAWindow(t *testing.T) {
	body, piece := strings.NewReader(strings.Repeat("x", 10*window)), make([]byte, wire.MaxData)
	withRequests(t, body, func(l handLane) {
		for range window / len(piece) {
			l.want(wire.OpWrite, piece, len(piece))
		}
		l.commit()
		upload := (<-l.sent).Body
		if _, err := io.CopyN(io.Discard, upload, window); err != nil {
			l.Fatal(err)
		}
		l.want(wire.OpWrite, piece, wire.Again) // until its next turn, it cannot tell that there is room
		l.Refresh()
		l.want(wire.OpWrite, piece, len(piece))
		l.want(wire.OpWrite, nil, 0)
		l.want(wire.OpWrite, piece, wire.Failed)
		l.commit()
		if rest, err := io.ReadAll(upload); len(rest) != len(piece) || err != nil || body.Len() < 8*window {
			l.Errorf("%d more bytes went up (%v), and %d are yet to come down", len(rest), err, body.Len())
		}
		total := 0
		for n := 1; n != 0; total += max(n, 0) {
			if n = l.do(wire.OpRead, piece); n < 0 {
				l.commit()
				l.Refresh()
			}
		}
		if total != 10*window {
			l.Errorf("%d bytes came down", total)
		}
	})
}
