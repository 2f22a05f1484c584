//go:build linux

package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestRegistryScripts(t *testing.T) { runScripts(t, "testdata/registry") }

func init() {
	// registry starts an OCI registry at $REGISTRY, and records its requests in REGISTRY.log.
	define("registry", func(ts *testscript.TestScript, _ []string) {
		record, err := os.OpenFile(ts.MkAbs("REGISTRY.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		ts.Check(err)
		store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(record, r.Method, r.RequestURI)
			store.ServeHTTP(w, r)
		}))
		ts.Defer(func() {
			server.Close()
			record.Close()
		})
		ts.Setenv("REGISTRY", server.Listener.Addr().String())
	})

	// publish-image pushes a new, tiny image, and sets $VARIABLE to its digest.
	define("publish-image VARIABLE REFERENCE", func(ts *testscript.TestScript, args []string) {
		ref, err := name.ParseReference(args[1])
		ts.Check(err)
		image, err := random.Image(64, 1)
		ts.Check(err)
		ts.Check(remote.Write(ref, image))
		d, err := image.Digest()
		ts.Check(err)
		ts.Setenv(args[0], d.String())
	})
}
