//go:build linux

package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// serve starts a loopback service at $NAME. It answers every request with
	// REPLY, and records its method, target and Authorization in NAME.log.
	define("serve NAME REPLY", func(ts *testscript.TestScript, args []string) {
		server := recorder(ts, args[0], args[1])
		server.Start()
		ts.Setenv(args[0], server.URL)
	})

	// serve-tls is serve over TLS, with the root certificate in NAME.pem.
	define("serve-tls NAME REPLY", func(ts *testscript.TestScript, args []string) {
		server := recorder(ts, args[0], args[1])
		server.StartTLS()
		ts.Setenv(args[0], server.URL)
		root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+".pem"), root, 0o600))
	})

	// requests checks how many a service has had so far.
	define("requests NAME COUNT", func(ts *testscript.TestScript, args []string) {
		if got := ts.ReadFile(args[0] + ".log"); fmt.Sprint(strings.Count(got, "\n")) != args[1] {
			ts.Fatalf("want %s requests, got:\n%s", args[1], got)
		}
	})
}

func recorder(ts *testscript.TestScript, name, reply string) *httptest.Server {
	record, err := os.Create(ts.MkAbs(name + ".log"))
	ts.Check(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(record, strings.TrimSpace(r.Method+" "+r.RequestURI+" "+r.Header.Get("Authorization")))
		fmt.Fprint(w, reply)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	ts.Defer(func() {
		server.Close()
		record.Close()
	})
	return server
}
