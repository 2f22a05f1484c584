//go:build linux && full

package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// TestFullSandboxGuide follows the guide in Debian, with its two hosts routed to a mock.
func TestFullSandboxGuide(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/is-number", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name": "is-number", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "is-number", "version": "1.0.0", "dist": {"tarball": "https://npm.example.com/is-number.tgz"}}}}`)
	})
	mux.HandleFunc("/is-number.tgz", func(w http.ResponseWriter, _ *http.Request) {
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		files := tar.NewWriter(zipped)
		defer files.Close()
		_ = files.AddFS(fstest.MapFS{ // or npm fails
			"package/package.json": {Mode: 0o644, Data: []byte(`{"name": "is-number", "version": "1.0.0"}`)},
			"package/index.js":     {Mode: 0o644, Data: []byte(`module.exports = (text) => !isNaN(text);`)},
		})
	})
	mock := httptest.NewTLSServer(mux)
	defer mock.Close()
	root := filepath.Join(t.TempDir(), "root.pem")
	if err := os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	const save, create = "cordon profile save ./agent.toml --image ", "cordon sandbox create dev "
	checkGuide(t, "sandboxes",
		save+"node:22", fmt.Sprintf("cordon image import '%s' node && %snode", clientsImage(t), save),
		create, fmt.Sprintf("%s--timeout 20m --ca '%s' --route https://npm.example.com=%s --route https://docs.example.com=%[3]s ", create, root, mock.URL))
}
