package proxy_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// mirror starts a service that answers with the very bytes of each request.
func mirror(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			var raw strings.Builder
			in := bufio.NewReader(io.TeeReader(c, &raw))
			_, _ = in.ReadString('\n') // net/http would refuse some targets
			if r, err := http.ReadRequest(bufio.NewReader(io.MultiReader(strings.NewReader("PUT / HTTP/1.1\r\n"), in))); err == nil {
				if r.Header.Get("Expect") != "" {
					fmt.Fprint(c, "HTTP/1.1 100 Continue\r\n\r\n")
				}
				_, _ = io.Copy(io.Discard, r.Body)
			}
			seen := strings.Replace(raw.String(), " HTTP/1.1\r\nHost: "+l.Addr().String(), "", 1)
			fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(seen), seen)
			c.Close()
		}
	}()
	return "http://" + l.Addr().String()
}

// What a client writes, and what the service reads apart from the version and Host. A ¶ ends a line.
var oldAndNew = [][2]string{
	{"GET /team%2Fapp/sso|42?a=%2f|&b;c HTTP/1.1¶Host: api.test¶¶", "GET /team%2Fapp/sso|42?a=%2f|&b;c¶¶"},
	{"GET /100%/%zz/é/\xe9#x? HTTP/1.1¶Host: api.test¶¶", "GET /100%/%zz/é/\xe9#x?¶¶"},
	{"GET //a/../b%2f HTTP/1.1¶Host: API.test:80¶¶", "GET //a/../b%2f¶¶"},
	{"GET http://api.test/a%2f|?b HTTP/1.1¶Host: api.test¶Proxy-Connection: keep-alive¶¶", "GET /a%2f|?b¶¶"},
	{"GET /no-host HTTP/1.1¶¶", "GET /no-host¶¶"},
	{"GET /old HTTP/1.0\nConnection: keep-alive\nPragma: no-cache\n\n", "GET /old¶Pragma: no-cache¶¶"},
	{"OPTIONS * HTTP/1.1¶Host: api.test¶¶", "OPTIONS *¶¶"},
	{"RPC_IN_DATA2 / HTTP/1.1¶Host: api.test¶Content-Length: 0¶¶", "RPC_IN_DATA2 /¶Content-Length: 0¶¶"},
	{"PROPFIND / HTTP/1.1¶Host: api.test¶Content-Length: 8¶¶a %¶¶b¶", "PROPFIND /¶Content-Length: 8¶¶a %¶¶b"},
	{"GET /_search HTTP/1.1¶Host: api.test¶Content-Length: 2¶¶{}", "GET /_search¶Connection: close¶Content-Length: 2¶¶{}"},
	{"PUT /% HTTP/1.1¶Host: api.test¶Transfer-Encoding: chunked¶Trailer: Sum¶¶1;x=y¶%¶0¶Sum: 1¶¶", "PUT /%¶Transfer-Encoding: chunked¶Trailer: Sum¶¶1¶%¶0¶Sum: 1¶¶"},
	{"PUT / HTTP/1.1¶Host: api.test¶Transfer-Encoding: chunked¶¶1¶a¶0¶Late: 1¶¶", "PUT /¶Transfer-Encoding: chunked¶¶1¶a¶0¶Late: 1¶¶"},
	{"GET / HTTP/1.1¶Host: api.test¶Connection: Upgrade, HTTP2-Settings¶Upgrade: h2c¶HTTP2-Settings: AA¶¶", "GET /¶¶"},
	{
		"GET / HTTP/1.1¶host: api.test¶user-agent: a¶SOAPAction: b¶Cache-Control: c¶empty:¶twice: 1¶twice: \xe9¶wrapped: a¶ b¶¶",
		"GET /¶User-Agent: a¶Cache-Control: c¶SOAPAction: b¶empty: ¶twice: 1¶twice: \xe9¶wrapped: a b¶¶",
	},
	{"GET / HTTP/1.1¶Host: api.test¶Long: " + strings.Repeat("a", 200<<10) + "¶¶", "GET /¶Long: " + strings.Repeat("a", 200<<10) + "¶¶"},
	{"GET / HTTP/1.1¶Host: api.test¶" + strings.Repeat("A: b¶", 900) + "¶", "GET /¶" + strings.Repeat("A: b¶", 900) + "¶"},
}

func lines(s string) string { return strings.ReplaceAll(s, "¶", "\r\n") }

func (r *rig) wantAnswer(in *bufio.Reader, status int, want string) {
	r.Helper()
	resp, err := http.ReadResponse(in, nil)
	r.check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if r.check(err); resp.StatusCode != status || string(body) != lines(want) {
		r.Errorf("got %d %.300q, want %d %.300q", resp.StatusCode, body, status, lines(want))
	}
}

func TestWhatClientsWriteArrives(t *testing.T) {
	r := connect(t, "http://api.test="+mirror(t))
	reused := r.dial("api.test", 80)
	answers := bufio.NewReader(reused)
	var all string
	for _, c := range oldAndNew {
		fresh := r.dial("api.test", 80)
		_, _ = io.WriteString(fresh, lines(c[0]))
		r.wantAnswer(bufio.NewReader(fresh), 200, c[1])
		_, _ = io.WriteString(reused, lines(c[0]))
		r.wantAnswer(answers, 200, c[1])
		all += lines(c[0])
	}
	go func() { _, _ = io.WriteString(reused, all) }() // pipelined
	for _, c := range oldAndNew {
		r.wantAnswer(answers, 200, c[1])
	}
	if notes := r.session.Failures(); len(notes) > 0 {
		t.Errorf("the caller was told %q", notes)
	}
}

func TestTheServiceDecidesWhetherABodyIsSent(t *testing.T) {
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInsufficientStorage) }))
	defer full.Close()
	r := connect(t, "http://api.test="+mirror(t), "http://full.test="+full.URL)
	const head = "PUT / HTTP/1.1¶Expect: 100-continue¶Content-Length: 1¶¶"
	c := r.dial("api.test", 80)
	in := bufio.NewReader(c)
	fmt.Fprint(c, lines(head))
	r.wantAnswer(in, 100, "")
	fmt.Fprint(c, "a")
	r.wantAnswer(in, 200, "PUT /¶Connection: close¶Content-Length: 1¶Expect: 100-continue¶¶a")

	c = r.dial("full.test", 80)
	fmt.Fprint(c, lines(head))
	status, err := bufio.NewReader(c).ReadString('\n')
	r.check(err)
	r.want(status, "507")
}

func TestAHeadThatCannotPassIsExplained(t *testing.T) {
	for _, head := range []string{
		"GET /¶", "GET /a b HTTP/1.1¶¶", "PUT / HTTP/1.1¶Transfer-Encoding: gzip¶¶",
		"GET / HTTP/1.1" + strings.Repeat("¶A: b", 1000) + "¶¶", "GET / HTTP/1.1¶A: " + strings.Repeat("b", 256<<10) + "¶¶",
	} {
		r := connect(t, "http://api.test="+mirror(t))
		c := r.dial("api.test", 80)
		go fmt.Fprint(c, lines("GET / HTTP/1.1¶¶"+head))
		in := bufio.NewReader(c)
		r.wantAnswer(in, 200, "GET /¶¶")
		refusal, _ := io.ReadAll(in)
		r.want(string(refusal), "Connection: close")
		<-c.Done()
		r.want(fmt.Sprint(r.session.Failures()), "to send it as it is, allow tcp://api.test:80 instead")
	}
}

func TestOldAndSpareTLS(t *testing.T) {
	r := connect(t, "https://api.test="+mirror(t))
	for name, change := range map[string]func(*tls.Config){
		"TLS 1.0":  func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS10 },
		"TLS 1.1":  func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS11, tls.VersionTLS11 },
		"no SNI":   func(c *tls.Config) { c.ServerName, c.InsecureSkipVerify = "", true },
		"HTTP/1.0": func(c *tls.Config) { c.NextProtos = []string{"http/1.0"} },
		"both":     func(c *tls.Config) { c.NextProtos = []string{"h2", "http/1.1"} },
		"only RSA": func(c *tls.Config) {
			c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}
		},
	} {
		config := r.transport().TLSClientConfig
		config.ServerName = "api.test"
		change(config)
		c := tls.Client(r.dial("api.test", 443), config)
		if _, err := fmt.Fprint(c, lines("GET / HTTP/1.0¶¶")); err != nil || c.ConnectionState().NegotiatedProtocol == "h2" {
			t.Fatalf("%s: got %v and %q", name, err, c.ConnectionState().NegotiatedProtocol)
		}
		r.wantAnswer(bufio.NewReader(c), 200, "GET /¶¶")
	}
}
