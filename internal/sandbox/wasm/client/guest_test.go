package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/testbin"
	"example.com/cordon/internal/value"
)

func guest(tb testing.TB) *Pool {
	str := &value.Type{Kind: value.String}
	return prepare(tb, config(tb), testbin.Program(tb, "./testdata/guest"),
		value.Func{Params: []value.Field{{Name: "do", Type: str}, {Name: "to", Type: str}}, Result: str})
}

func action(do, to string) Call {
	return Call{Args: []value.Value{value.Value(strconv.Quote(do)), value.Value(strconv.Quote(to))}}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func service(t *testing.T) (string, http.RoundTripper) {
	var together sync.WaitGroup
	together.Add(3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/echo":
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("X-Note", r.Method+r.Header.Get("Content-Type"))
			_, _ = w.Write(body)
		case "/together":
			together.Done()
			together.Wait()
		case "/cut":
			w.Header().Set("Content-Length", "10")
		case "/endless":
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case "/silent":
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, roundTrip(func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/denied" {
			return nil, fmt.Errorf("no: %w", egress.ErrDenied)
		}
		return server.Client().Transport.RoundTrip(r)
	})
}

func TestGoGuest(t *testing.T) {
	t.Setenv("HOST_SECRET", "1")
	p := guest(t)
	url, transport := service(t)
	large := strings.Repeat("é", 200_000)
	for _, tt := range []struct{ do, to, want string }{
		{"echo", large, "1" + large},
		{"echo", "again", "1again"},
		{"nap", "", "true"},
		{"look", os.Args[0], "true true true [KEY=placeholder]"},
		{"get", url + "/echo", "200 GET 0"},
		{"post", url + "/echo", "200 POSTtext/plain 1048576"},
		{"get", url + "/denied", "denied"},
		{"post", url + "/denied", "denied"},
		{"get", url + "/cut", "broken"},
		{"together", url + "/together", "200  0,200  0,200  0"},
		{"line", url + "/endless", "first\n"},
		{"impatient", url + "/silent", "true"},
		{"hoard", url + "/endless", strconv.Itoa(maxHandles)},
	} {
		call := action(tt.do, tt.to)
		call.HTTP, call.Env = transport, []string{"KEY=placeholder"}
		result, _, err := p.Run(t.Context(), call)
		var got string
		if err != nil || json.Unmarshal(result, &got) != nil || got != tt.want {
			t.Errorf("%s %.40s: got %.80q, %v; want %.80q", tt.do, tt.to, got, err, tt.want)
		}
	}

	if got, _, err := p.Run(t.Context(), action("get", url)); string(got) != `"denied"` {
		t.Errorf("with no transport: got %s, %v", got, err)
	}
	if got, _, err := p.Run(t.Context(), action("look", "")); !strings.HasSuffix(string(got), `[]"`) {
		t.Errorf("an earlier call's environment: got %s, %v", got, err)
	}
	if _, _, err := p.Run(t.Context(), action("allocate", "")); fault.CauseOf(err) != fault.Memory {
		t.Errorf("allocate: got %v", err)
	}
	var log bytes.Buffer
	call := action("other", "")
	call.Log = &log
	if _, _, err := p.Run(t.Context(), call); fault.CauseOf(err) != fault.Exit || log.String() != "unknown action\n" {
		t.Errorf("an error: got %v, log %q", err, &log)
	}
}

// A hostile executor may send any operation in any order.
func FuzzRequests(f *testing.F) {
	f.Add([]byte{1, 2, 2, 3, 4, 4, 5, 6, 4}, []byte(`{"method":"POST","url":"http://service.invalid/","length":-1}`))
	f.Add([]byte{1, 9, 0}, []byte(`{"url":"\u0000"}`))
	f.Fuzz(func(t *testing.T, ops, data []byte) {
		r := requests{ctx: t.Context(), transport: roundTrip(func(*http.Request) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(strings.NewReader("body"))}, nil
		})}
		defer r.close()
		for _, op := range ops {
			buf := data[:len(data)>>(op>>4)]
			if reply := r.serve(wire.PackHTTP(wire.Op(op&15), 1, buf)); len(reply.Data) > len(buf) || len(r.open) > maxHandles {
				t.Fatalf("operation %d: %d bytes for a buffer of %d, with %d handles", op, len(reply.Data), len(buf), len(r.open))
			}
		}
	})
}

func BenchmarkWarmGoCall(b *testing.B) {
	p := guest(b)
	for b.Loop() {
		if _, _, err := p.Run(b.Context(), action("echo", "")); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkPrepareAndWarmGo(b *testing.B) {
	p := guest(b)
	for b.Loop() {
		q, err := Prepare(b.Context(), p.cfg, p.task, p.binary)
		if err == nil {
			err = q.Warm(b.Context())
			q.Close()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
