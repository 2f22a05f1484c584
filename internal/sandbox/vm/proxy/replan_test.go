package proxy_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"
)

func TestReplanClosesTheGuestsConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		if r.Header.Get("Upgrade") != "" {
			fmt.Fprint(conn, "HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		} else {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nmore to come")
		}
		_, _ = io.Copy(io.Discard, conn)
	}))
	defer server.Close()
	for name, c := range map[string]struct {
		port   uint16
		header string
	}{"response": {80, ""}, "WebSocket": {80, "Connection: Upgrade\r\nUpgrade: websocket\r\n"}, "tunnel": {7, ""}} {
		r := connect(t, "http://api.test="+server.URL, "tcp://api.test:7=tcp://"+server.Listener.Addr().String())
		conn := r.dial("api.test", c.port)
		r.check(conn.SetReadDeadline(time.Now().Add(time.Minute)))
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.test\r\n%s\r\n", c.header)
		status := make([]byte, len("HTTP/1.1 200"))
		_, err := io.ReadFull(conn, status)
		r.check(err)
		none, err := r.network.Prepare(t.Context(), nil)
		r.check(err)
		r.session.Replan(none)
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the %s stayed open", name)
		}
		r.wantDenial("api.test")
	}
}
