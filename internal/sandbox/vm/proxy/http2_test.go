package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func onlyHTTP2() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP2(true)
	p.SetUnencryptedHTTP2(true)
	return p
}

func (r *rig) http2() *http.Transport {
	transport := r.transport()
	transport.Protocols = onlyHTTP2()
	return transport
}

// rpc answers as a gRPC server does.
func rpc(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Seen", fmt.Sprint(r.Proto, " ", r.RequestURI, " ", r.Header.Get("Te"), " ", r.Header.Get("Authorization")))
	if r.URL.Path == "/missing" {
		w.Header()["Content-Length"] = nil
		w.Header().Set("Grpc-Status", "12")
		return
	}
	w.(http.Flusher).Flush()
	for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
		if lines.Text() == "abort" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintln(w, "re:", lines.Text())
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func TestGRPC(t *testing.T) {
	plain := httptest.NewUnstartedServer(http.HandlerFunc(rpc))
	plain.Config.Protocols = onlyHTTP2()
	plain.Start()
	t.Cleanup(plain.Close)
	secure := service(t, rpc)
	for _, route := range []string{"https://api.test=" + secure, "https://api.test=" + plain.URL, "http://api.test:50051=" + plain.URL} {
		r := connect(t, route)
		origin, _, _ := strings.Cut(route, "=")
		transport := r.http2()
		call := func(path string) (*http.Response, io.WriteCloser) {
			body, send := io.Pipe()
			req := r.request("POST", origin+path, body)
			req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "Authorization": {strings.TrimPrefix(r.session.Env()[0], "KEY=")}}
			resp, err := transport.RoundTrip(req)
			r.check(err)
			t.Cleanup(func() { send.Close(); resp.Body.Close() })
			r.want(resp.Proto+" "+resp.Header.Get("Seen"), "HTTP/2.0 HTTP/2.0 "+path+" trailers "+secret)
			return resp, send
		}
		chat, send := call("/a.B/Chat") //nolint:bodyclose // call's cleanup does
		replies := bufio.NewScanner(chat.Body)
		for i := range 3 {
			fmt.Fprintln(send, i)
			replies.Scan()
			r.want(replies.Text(), fmt.Sprint("re: ", i))

			// A length of 0 with no such header means that one frame held it all.
			missing, _ := call("/missing") //nolint:bodyclose // as above
			r.want(fmt.Sprint(missing.Header["Grpc-Status"], missing.Header["Content-Length"], missing.ContentLength), "[12] [] 0")
		}
		send.Close()
		replies.Scan()
		r.want(fmt.Sprint(replies.Err(), chat.Trailer), "<nil> map[Grpc-Status:[0]]")

		broken, send := call("/a.B/Chat") //nolint:bodyclose // as above
		fmt.Fprintln(send, "abort")
		_, err := io.ReadAll(broken.Body)
		r.want(fmt.Sprint(err), "stream error")
	}
}

func TestHTTP2MeetsTheSameChecks(t *testing.T) {
	r := connect(t, "https://api.test/v1="+mirror(t), "https://other.test="+mirror(t))
	transport := r.http2()
	get := func(host, path string) string {
		req := r.request("GET", "https://api.test", nil)
		req.Host, req.URL.Opaque = host, path
		return r.fetch(transport, req)
	}
	r.want(get("api.test", "/v1/..%2fx"), "403 cordon: https://api.test: egress denied: the path could resolve outside")
	r.want(get("other.test", "/v1"), "403 cordon: https://api.test: egress denied: the URL, the Host header and the TLS name disagree")
	r.want(get("api.test", "/v1/a%2fb|é"), "200 GET /a%2fb|é\r\n")
}

func TestACancelledStreamEndsAtTheService(t *testing.T) {
	ended := make(chan struct{})
	r := connect(t, "https://api.test="+service(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(ended)
	}))
	resp, err := r.http2().RoundTrip(r.request("GET", "https://api.test/", nil))
	r.check(err)
	resp.Body.Close()
	<-ended
}

func TestHTTP2ConnectionsAreCapped(t *testing.T) {
	r := connect(t, "http://api.test")
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	for range 128 {
		c := r.dial("api.test", 80)
		fmt.Fprint(c, preface)
		_, err := c.Read(make([]byte, 1))
		r.check(err)
	}
	c := r.dial("api.test", 80)
	fmt.Fprint(c, preface)
	<-c.Done()
	r.want(fmt.Sprint(r.session.Failures()), "128 HTTP/2 connections")
}
