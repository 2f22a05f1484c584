package egress

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

// A clean end would let the transport finish a request whose trailers were refused.
func TestABodyEndsCleanlyOnlyIfItsTrailersPass(t *testing.T) {
	const room = int64(len("x" + "Sum: 1\r\n"))
	for value, want := range map[string]error{"1": io.EOF, "12": SendCap, "\n": Malformed} {
		s := new(Plan).Open(Limits{Requests: 1, Connections: 1, RequestBytes: room, ResponseBytes: 1}, nil)
		x, err := s.begin(t.Context(), s.plan.Load(), verdict{admitted: true}, "", 0, 0)
		if err != nil {
			t.Fatal(err)
		}
		sent := http.Header{}
		b := &requestBody{x: x, req: &http.Request{Trailer: http.Header{"Sum": {value}}}, body: iotest.DataErrReader(strings.NewReader("x")), trailer: sent}
		passes := errors.Is(want, io.EOF)
		if n, err := b.Read(make([]byte, 8)); !errors.Is(err, want) || (n == 1) != passes || (len(sent) == 1) != passes {
			t.Errorf("%q: read %d bytes, %v, with trailers %v", value, n, err, sent)
		}
		if passes {
			if _, err := b.Read(make([]byte, 8)); !errors.Is(err, io.EOF) {
				t.Errorf("a read after the end: %v", err)
			}
		}
		s.Close()
	}
}
