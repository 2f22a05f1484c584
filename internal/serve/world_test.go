package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/author"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/testbin"
)

const (
	token    = "the-token-of-the-tests"
	question = `{"question":"why"}`
)

// A world is a running server of testdata/api, with its vendor.
type world struct {
	*testing.T
	*Server
	listener *Listener
	client   *http.Client
	state    cordon.Config
	identity string
	drain    func() error
	// The vendor sends each path that it is asked for to asked. It answers /hold once release is called.
	asked   chan string
	release func()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var built struct {
	sync.Once
	bundle []byte
}

// open returns the bundle, not yet endorsed, in a state folder of its own.
func open(t *testing.T) (*cordon.Bundle, cordon.Config) {
	state := cordon.Config{Home: t.TempDir(), Cache: testbin.Cache(t), Bin: testbin.Bin(t), Journal: true}
	path := filepath.Join(state.Home, "api.cordon")
	built.Do(func() {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS("testdata/api")))
		for name, content := range map[string][]byte{
			"answer.wat": must(os.ReadFile("../../testdata/answer/answer.wat")),
			"shout.wasm": testbin.Program(t, "example.com/cordon/internal/e2e/testdata/shout"),
			"relay.wasm": testbin.Program(t, "./testdata/relay"),
		} {
			check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		h := must(host.Open(host.Config{Home: state.Home, Cache: state.Cache, Bin: state.Bin}, nil))
		check(t, must(author.Build(t.Context(), dir, h.BuildTools(dir))).Save(path))
		built.bundle = must(os.ReadFile(path))
	})
	check(t, os.WriteFile(path, built.bundle, 0o600))
	return must(cordon.Open(path, state)), state
}

// start runs a server on loopback. Each of adjust may change it first.
func start(t *testing.T, cfg Config, adjust ...func(*world)) *world {
	b, state := open(t)
	held := make(chan struct{})
	w := &world{T: t, state: state, identity: must(b.Inspect()).Identity, asked: make(chan string, 1000), release: sync.OnceFunc(func() { close(held) }),
		listener: must(Listen("127.0.0.1:0", "", "")), client: &http.Client{Transport: &http.Transport{}}}
	check(t, b.Endorse(w.identity))
	vendor := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch w.asked <- r.URL.Path; r.URL.Path {
		case "/hold":
			<-held
		case "/down":
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(vendor.Close)
	cfg.Bundles, cfg.Token, cfg.Notice, cfg.Options.Routes = []*cordon.Bundle{b, b}, token, t.Logf, []string{"https://vendor.example=" + vendor.URL}
	w.Server = must(New(cfg))
	for _, f := range adjust {
		f(w)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- w.Serve(ctx, w.listener) }()
	w.drain = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() {
		w.release()
		w.client.CloseIdleConnections()
		check(t, w.drain())
		w.Close()
	})
	return w
}

func check(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a request with the token. headers are names and values, and an empty value removes one.
func (w *world) send(ctx context.Context, method, path string, body io.Reader, headers ...string) answer {
	r := must(http.NewRequestWithContext(ctx, method, w.listener.URL+path, body))
	r.Header.Set("Authorization", "Bearer "+token)
	for ; len(headers) > 0; headers = headers[2:] {
		if r.Header.Set(headers[0], headers[1]); headers[1] == "" {
			r.Header.Del(headers[0])
		}
	}
	r.Host = r.Header.Get("Host")
	response, err := w.client.Do(r)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	got, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(got)}
}

func (w *world) post(function, input string, headers ...string) answer {
	return w.send(w.Context(), http.MethodPost, "/v1/call/api/"+function, strings.NewReader(input), headers...)
}

func (w *world) page(path string, headers ...string) answer {
	return w.send(w.Context(), http.MethodGet, path, nil, headers...)
}

// want checks a status, and that the body has each of words. It must lack one that starts with !.
func (w *world) want(a answer, status int, words ...string) {
	w.Helper()
	if a.status != status {
		w.Errorf("got %d %.500s, want %d", a.status, a.body, status)
	}
	for _, word := range words {
		if lacks, ok := strings.CutPrefix(word, "!"); strings.Contains(a.body, lacks) == ok {
			w.Errorf("got %.2000s, want %s", a.body, word)
		}
	}
}

func (w *world) wantError(a answer, status int, kind string, words ...string) {
	w.Helper()
	w.want(a, status, append(words, fmt.Sprintf(`{"error":{"kind":%q,"message":"`, kind))...)
	if !json.Valid([]byte(a.body)) {
		w.Errorf("%q is not JSON", a.body)
	}
}

// dial opens a connection, and sends the start of a request.
func (w *world) dial(request string) net.Conn {
	conn := must(net.Dial("tcp", w.listener.Addr().String()))
	w.Cleanup(func() { conn.Close() })
	check(w.T, conn.SetDeadline(time.Now().Add(time.Minute)))
	must(io.WriteString(conn, request))
	return conn
}

func (w *world) until(what string, holds func() bool) {
	w.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			w.Fatal("still waiting until", what)
		}
	}
}

func (w *world) untilCalls(n int64) {
	w.Helper()
	w.until(fmt.Sprint(n, " calls run or wait"), func() bool { return w.queue.calls.held.Load() == n })
}

// hold starts a call that stays with the vendor until release.
func (w *world) hold(ctx context.Context) <-chan answer {
	done := make(chan answer, 1)
	go func() {
		done <- w.send(ctx, http.MethodPost, "/v1/call/api/relay", strings.NewReader(`{"path":"/hold"}`))
	}()
	select {
	case <-w.asked:
	case a := <-done:
		w.Fatal("the call did not reach the vendor:", a)
	}
	return done
}
