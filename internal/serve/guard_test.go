package serve

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon"
)

const callHead = "POST /v1/call/api/ask HTTP/1.1\r\nHost: localhost\r\nX-API-Key: " + token + "\r\n"

func TestToken(t *testing.T) {
	w := start(t, Config{})
	for _, given := range []string{"", "Bearer", "Bearer " + token[1:], "Bearer " + token + "x", "Basic " + token, token} {
		for _, path := range []string{"/metrics", "/openapi.json", "/v1/call/api/ask", "/sandboxes", "/healthz/../metrics"} {
			w.wantError(w.page(path, "Authorization", given), 401, "unauthorized")
		}
	}
	w.wantError(w.post("ask", question, "Authorization", "", "X-API-Key", "wrong", "E2b-Sandbox-Id", "a"), 401, "unauthorized")
	w.want(w.post("ask", question, "Authorization", "", "X-API-Key", token), 200)
	w.want(w.post("ask", question, "Authorization", "bearer "+token), 200)
	w.want(w.page("/healthz", "Authorization", ""), 200)
	for _, cfg := range []Config{{}, {Token: "a\n"}, {Token: token, MaxBody: 1 << 40}, {Token: token, MaxCalls: -1}} {
		if _, err := New(cfg); !errors.Is(err, cordon.ErrInvalid) {
			t.Errorf("New(%+v) = %v", cfg, err)
		}
	}
}

func TestAWebPageIsRefused(t *testing.T) {
	w := start(t, Config{})
	for _, headers := range [][]string{
		{"Origin", "https://page.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
		{"Host", "page.example", "Origin", "http://page.example"}, {"Host", "localhost.page.example"}, {"Host", "127.0.0.1.page.example:80"}, {"Host", "0.0.0.0"},
	} {
		w.wantError(w.post("ask", question, headers...), 403, "forbidden")
		w.wantError(w.page("/healthz", headers...), 403, "forbidden")
	}
	for _, headers := range [][]string{{"Origin", w.listener.URL}, {"Host", "LOCALHOST:1"}, {"Host", "[::1]:80"}, {"Sec-Fetch-Site", "none"}} {
		w.want(w.post("ask", question, headers...), 200)
	}
}

func TestOversizedRequests(t *testing.T) {
	w := start(t, Config{MaxBody: int64(len(question))})
	w.want(w.post("ask", question), 200)
	w.wantError(w.post("ask", question+" "), 413, "too_large")
	for body, status := range map[string]int{question: 200, question + " ": 413} { // in chunks
		w.want(w.send(t.Context(), http.MethodPost, "/v1/call/api/ask", io.MultiReader(strings.NewReader(body))), status)
	}
	w.want(w.page("/healthz", "Long", strings.Repeat("a", 2*maxHeader)), 431)
	if line := must(bufio.NewReader(w.dial(callHead + "Content-Length: 99999999999\r\n\r\n")).ReadString('\n')); !strings.Contains(line, "413") {
		t.Errorf("before any of the body: %s", line)
	}
}

func TestSlowClientsAreCutOff(t *testing.T) {
	w := start(t, Config{}, func(w *world) { w.patience = time.Second })
	large := `{"tree":[{"path":"a","content":"` + strings.Repeat("AAAA", 4<<20) + `"}]}`
	deaf := must(http.NewRequest(http.MethodPost, w.listener.URL+"/v1/call/api/copy", strings.NewReader(large)))
	deaf.Header.Set("X-API-Key", token)
	unread := w.dial("")
	check(t, deaf.Write(unread))
	must(unread.Read(make([]byte, 1)))
	held := w.hold(t.Context())

	dripping := w.dial(callHead + "Content-Length: 100000\r\n\r\n")
	go func() {
		for err := error(nil); err == nil; time.Sleep(50 * time.Millisecond) {
			_, err = io.WriteString(dripping, " ")
		}
	}()
	slow := map[net.Conn]string{w.dial(""): "", w.dial(callHead): "", dripping: `"kind":"slow"`,
		w.dial("POST /metrics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"): "401"}
	w.want(w.page("/metrics"), 200)
	for conn, want := range slow {
		if got, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || !strings.Contains(string(got), want) {
			t.Errorf("got %q, %v; want %q and the end", got, err, want)
		}
	}
	w.untilCalls(1) // the client that does not read has lost its place
	w.release()
	w.want(<-held, 200) // a call may take longer than a client may
}

func TestSilentConnectionsKeepNoOneOut(t *testing.T) {
	w := start(t, Config{}, func(w *world) { w.patience, w.listener.connections.most = time.Hour, 4 })
	held := w.hold(t.Context())
	first := w.dial("")
	for range 3 {
		w.dial(callHead)
	}
	w.want(w.page("/metrics"), 200)
	if _, err := first.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the quietest connection: %v", err)
	}
	w.release()
	w.want(<-held, 200)
}

func TestMountedHandlers(t *testing.T) {
	named := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(append([]byte(name), must(io.ReadAll(r.Body))...))
			if w.(http.Flusher).Flush(); r.URL.Path == "/stream" {
				<-r.Context().Done()
			}
		}
	}
	w := start(t, Config{MaxBody: 1}, func(w *world) { w.Mount(named("control"), named("data")) })
	sandbox := []string{"Authorization", "", "E2b-Sandbox-Id", "a"}
	w.want(w.page("/sandboxes"), 200, "control")
	w.wantError(w.page("/sandboxes", "Authorization", ""), 401, "unauthorized")
	w.want(w.send(t.Context(), http.MethodPost, "/files", strings.NewReader("+upload"), sandbox...), 200, "data+upload")
	w.wantError(w.page("/metrics", sandbox...), 401, "unauthorized")
	w.wantError(w.page("/files", append(sandbox, "Host", "page.example")...), 403, "forbidden")
	must(w.dial("GET /stream HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: a\r\n\r\n").Read(make([]byte, 1)))
	check(t, w.drain()) // which ends the stream
}

func TestTLS(t *testing.T) {
	mock := httptest.NewTLSServer(nil) // for its certificate, which names example.com
	mock.Close()
	cert, key := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(mock.TLS.Certificates[0].PrivateKey))}), 0o600))
	w := start(t, Config{}, func(w *world) {
		w.listener.Close()
		w.listener, w.client = must(Listen("127.0.0.1:0", cert, key)), mock.Client()
	})
	w.want(w.post("ask", question, "Host", "example.com", "Origin", "https://example.com"), 200)
	w.wantError(w.post("ask", question, "Host", "page.example"), 403, "forbidden")
	for _, c := range [][3]string{{":0"}, {"0.0.0.0:0"}, {"[::]:0"}, {""}, {"8470"}, {"unix:"}, {"unix:@a"}, {"unix:" + cert},
		{"127.0.0.1:0", cert}, {"127.0.0.1:0", key, cert}, {"unix:" + cert + ".sock", cert, key}, {w.listener.Addr().String()}} {
		if _, err := Listen(c[0], c[1], c[2]); !errors.Is(err, cordon.ErrInvalid) {
			t.Errorf("Listen(%q) = %v", c, err)
		}
	}
}

// Each server after the first finds what the one before it left.
func TestTheCommandOnAUnixSocket(t *testing.T) {
	b, state := open(t)
	check(t, b.Endorse(must(b.Inspect()).Identity))
	dir := must(os.MkdirTemp("", "serve")) // short enough for a socket
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	w := &world{T: t, listener: &Listener{URL: "http://any"}, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}}
	for _, end := range []os.Signal{os.Kill, syscall.SIGTERM, nil} {
		cmd := exec.CommandContext(t.Context(), filepath.Join(state.Bin, "cordon"), "serve", filepath.Join(state.Home, "api.cordon"), "--listen", "unix:"+socket, "--until-stdin-closes")
		cmd.Env = append(os.Environ(), "CORDON_HOME="+state.Home, "CORDON_CACHE="+state.Cache, "CORDON_TOKEN=")
		in, out, notices := must(cmd.StdinPipe()), must(cmd.StdoutPipe()), must(cmd.StderrPipe())
		check(t, cmd.Start())
		if line := must(bufio.NewReader(out).ReadString('\n')); line != "listening on unix:"+socket+"\n" {
			t.Fatal(line)
		}
		made := strings.TrimPrefix(strings.TrimSpace(must(bufio.NewReader(notices).ReadString('\n'))), "CORDON_TOKEN=")
		w.want(w.post("ask", question, "Authorization", "Bearer "+made), 200, "42")
		w.wantError(w.post("ask", question), 401, "unauthorized")
		if _, err := Listen("unix:"+socket, "", ""); err == nil || must(os.Stat(socket)).Mode().Perm() != 0o600 {
			t.Errorf("the socket is not private, or a second server took it: %v", err)
		}
		if end == nil {
			check(t, in.Close())
		} else {
			check(t, cmd.Process.Signal(end))
		}
		err := cmd.Wait()
		if _, gone := os.Stat(socket); (err == nil) != (end != os.Kill) || (gone == nil) != (end == os.Kill) {
			t.Errorf("after %v: %v, and the socket: %v", end, err, gone)
		}
	}
}
