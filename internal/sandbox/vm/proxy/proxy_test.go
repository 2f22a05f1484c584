package proxy_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestRequestsPassUnchanged(t *testing.T) {
	url := service(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, " ", r.RequestURI) })
	r := connect(t, "https://api.test="+url, "http://plain.test:8080="+url)
	r.want(r.get("https://api.test/@a%2fb?z=1;y=%zz"), "200 HTTP/2.0 /@a%2fb?z=1;y=%zz")
	r.want(r.get("http://plain.test:8080/"), "200 HTTP/2.0 /")
}

func TestDeniedNamesAreExplainedAndNeverLookedUp(t *testing.T) {
	r := connect(t, "https://*.allowed.test")
	r.want(r.get("https://denied.test/a"), "403 cordon: https://denied.test: egress denied: the host is not a service")
	r.wantDenial("GET https://denied.test/a: the host is not a service of this step (the service https://denied.test would")
	r.want(r.get("http://a.allowed.test/"), "403 ")
	r.want(r.get("http://127.0.0.1:8080/"), "403 ")
	for first, allow := range map[string]string{"SSH-2.0-x\r\n": "tcp://other.test:22", "": "tcp://quiet.test:22", "\x16\x03\x01\x00\x01x": "https://pinned.test:22"} {
		_, name, _ := strings.Cut(strings.TrimSuffix(allow, ":22"), "//")
		c := r.dial(name, 22)
		_, _ = io.WriteString(c, first)
		r.check(c.CloseWrite())
		<-c.Done()
		r.wantDenial("the service " + allow + " would allow it")
	}
	r.wantLookups()

	r.want(r.get("https://a.allowed.test/"), "502 cordon: https://a.allowed.test: egress: the connection to the service failed")
	r.wantLookups("a.allowed.test")
}

func TestEveryNameMustBeTheOneConnectedTo(t *testing.T) {
	url := service(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the service got %s", r.URL) })
	r := connect(t, "https://api.test="+url, "https://other.test="+url, "http://api.test="+url, "http://other.test="+url)
	const mismatch = "egress denied: the URL, the Host header and the TLS name disagree"

	req := r.request("GET", "https://api.test/", nil)
	req.Host = "other.test"
	r.want(r.fetch(r.transport(), req), mismatch)

	lying := r.transport()
	lying.TLSClientConfig.ServerName = "other.test"
	r.want(r.fetch(lying, r.request("GET", "https://api.test/", nil)), "certificate is valid for api.test, not other.test")
	lying.TLSClientConfig.InsecureSkipVerify = true
	r.want(r.fetch(lying, r.request("GET", "https://api.test/", nil)), mismatch)

	for head, want := range map[string]string{
		"GET http://other.test/ HTTP/1.1\r\nHost: api.test": mismatch,
		"CONNECT other.test:80 HTTP/1.1\r\nHost: api.test":  "403 Forbidden",
		"CONNECT api.test:80 HTTP/1.1\r\nHost: api.test":    "the method is not allowed",
	} {
		c := r.dial("api.test", 80)
		_, _ = io.WriteString(c, head+"\r\n\r\n")
		answer, _ := io.ReadAll(c)
		r.want(string(answer), want)
	}
}

func TestASecretGoesOnlyToItsHost(t *testing.T) {
	url := service(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "https://other.test/", http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprint(w, r.Header.Get("X-Key"))
	})
	r := connect(t, "https://api.test="+url, "https://other.test="+url)
	placeholder := strings.TrimPrefix(r.session.Env()[0], "KEY=")
	for url, want := range map[string]string{"api.test/": secret, "other.test/": placeholder, "api.test/away": placeholder} {
		req := r.request("GET", "https://"+url, nil)
		req.Header.Set("X-Key", placeholder)
		r.want(r.fetch(r.transport(), req), "200 "+want)
	}
	if bytes.Contains(r.proxy.Guest(), []byte("KEY")) || bytes.Count(r.proxy.Guest(), []byte("BEGIN")) != 1 {
		t.Errorf("the guest is given more than a certificate:\n%s", r.proxy.Guest())
	}
}

// Each line must come back before the next is sent.
func TestBodiesStreamBothWaysWithTrailers(t *testing.T) {
	r := connect(t, "https://api.test="+service(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprintln(w, "data:", lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"Outcome", "fine")
	}))
	body, send := io.Pipe()
	go fmt.Fprintln(send, 0)
	resp, err := r.transport().RoundTrip(r.request("POST", "https://api.test/", body))
	r.check(err)
	defer resp.Body.Close()
	events := bufio.NewScanner(resp.Body)
	for i := 0; events.Scan(); i++ {
		if r.want(events.Text(), fmt.Sprint("data: ", i)); i < 3 {
			fmt.Fprintln(send, i+1)
		} else {
			send.Close()
		}
	}
	r.check(events.Err())
	r.want(resp.Trailer.Get("Outcome"), "fine")
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func TestLargeBodiesArriveWholeOrFail(t *testing.T) {
	r := connect(t, "https://api.test="+service(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, _ = w.Write(body); r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
	}))
	transport := r.transport() // one connection, with many lines in its bodies
	for _, data := range [][]byte{noise(8 << 20), bytes.Repeat([]byte("a\n"), 1<<20), noise(1)} {
		if r.fetch(transport, r.request("PUT", "https://api.test/", bytes.NewReader(data))) != "200 "+string(data) {
			t.Errorf("a body of %d bytes changed", len(data))
		}
	}
	r.want(r.fetch(transport, r.request("PUT", "https://api.test/cut", bytes.NewReader(noise(1<<20)))), "unexpected EOF")
}

func TestWebSocket(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.CopyN(conn, conn, 2000)
	}))
	defer server.Close()
	r := connect(t, "https://api.test="+server.URL)
	req := r.request("GET", "https://api.test/", nil)
	req.Header = http.Header{"connection": {"Upgrade"}, "upgrade": {"websocket"}} // as Node writes them
	resp, err := r.transport().RoundTrip(req)
	r.check(err)
	defer resp.Body.Close()
	frames := strings.Repeat("a\n", 1000)
	fmt.Fprint(resp.Body.(io.Writer), frames)
	echo, _ := io.ReadAll(resp.Body)
	r.want(string(echo), frames)
}

func TestAnAnswerOutlivesAHalfClose(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "hello")
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
		}
	}()
	r := connect(t, "tcp://db.test:5432=tcp://"+listener.Addr().String(),
		"http://api.test="+service(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "answered") }))
	exchange := func(c interface {
		io.ReadWriter
		CloseWrite() error
	}, data string) string {
		_, err := io.WriteString(c, data)
		r.check(err)
		r.check(c.CloseWrite())
		answer, err := io.ReadAll(c)
		r.check(err)
		return string(answer)
	}
	c, data := r.dial("db.test", 5432), string(noise(2<<20))
	_, err = io.ReadFull(c, make([]byte, len("hello"))) // the server speaks first
	r.check(err)
	r.want(exchange(c, data), data)
	r.want(exchange(r.dial("api.test", 80), "GET / HTTP/1.0\r\n\r\n"), "answered")
}

func TestPinnedTLSNeedsATunnel(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	r := connect(t, "tcp://example.com:8443=tcp://"+server.Listener.Addr().String(), "https://example.com="+server.URL)
	pinned := server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	pinned.ServerName = "example.com"
	r.check(tls.Client(r.dial("example.com", 8443), pinned).Handshake())

	c := r.dial("example.com", 443)
	r.want(fmt.Sprint(tls.Client(c, pinned).Handshake()), "unknown authority")
	<-c.Done()
	r.want(fmt.Sprint(r.session.Failures()), "allow tcp://example.com:443 instead")
}

// Three rounds need more slots than there are, so they must be given back.
func TestFiveHundredAtOnce(t *testing.T) {
	const count = 500
	var arrived atomic.Int32
	full := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n := arrived.Add(1) - 1
		if n%count == count-1 {
			close(full[n/count])
		}
		select {
		case <-full[n/count]:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	r := connect(t, "http://api.test="+server.URL)
	transport := r.transport()
	transport.DisableKeepAlives = true
	for range full {
		var group sync.WaitGroup
		for range count {
			req := r.request("GET", "http://api.test/", nil)
			group.Go(func() { r.want(r.fetch(transport, req), "200 ") })
		}
		group.Wait()
	}
}
