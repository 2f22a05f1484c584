//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// serve-busy is serve, but it turns its first COUNT requests away with 503.
	define("serve-busy NAME REPLY COUNT", func(ts *testscript.TestScript, args []string) {
		serveWith(ts, args, func(w http.ResponseWriter, _ *http.Request, left int64) {
			if left >= 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	})

	// serve-together is serve, but it answers none until it has had COUNT requests.
	define("serve-together NAME REPLY COUNT", func(ts *testscript.TestScript, args []string) {
		all := make(chan struct{})
		serveWith(ts, args, func(_ http.ResponseWriter, r *http.Request, left int64) {
			if left == 0 {
				close(all)
			}
			select {
			case <-all:
			case <-r.Context().Done():
			}
		})
	})

	// serve-tokens is a token URL that gives TOKEN to the client "me", whose secret is "hush".
	define("serve-tokens NAME TOKEN", func(ts *testscript.TestScript, args []string) {
		serveWith(ts, []string{args[0], fmt.Sprintf(`{"access_token":%q,"expires_in":3600}`, args[1]), "0"}, func(w http.ResponseWriter, r *http.Request, _ int64) {
			w.Header().Set("Content-Type", "application/json")
			if id, secret, _ := r.BasicAuth(); id != "me" || secret != "hush" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
	})
}

// serveWith has first see each request, and how many of COUNT are left after it.
func serveWith(ts *testscript.TestScript, args []string, first func(w http.ResponseWriter, r *http.Request, left int64)) {
	count, err := strconv.ParseInt(args[2], 10, 64)
	ts.Check(err)
	var arrived atomic.Int64
	server := recorder(ts, args[0], args[1])
	reply := server.Config.Handler
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first(w, r, count-arrived.Add(1))
		reply.ServeHTTP(w, r)
	})
	server.Start()
	ts.Setenv(args[0], server.URL)
}
