//go:build linux && full

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/sandbox/vm/vmtest"
)

func TestFullNetwork(t *testing.T) { runScripts(t, "testdata/full/network") }

func clientsImage(t *testing.T) string {
	return vmtest.Debian(t, "ca-certificates", "curl", "git", "nodejs", "npm", "openssh-client", "python3")
}

func init() {
	// clients-image sets $IMAGE to a root tar of Debian with real clients.
	define("clients-image", func(ts *testscript.TestScript, _ []string) {
		ts.Setenv("IMAGE", clientsImage(ts.Value(testKey{}).(*testing.T)))
	})

	// static builds a Go package, named from the repository's root, for a guest.
	define("static FILE PACKAGE", func(ts *testscript.TestScript, args []string) {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", ts.MkAbs(args[0]), args[1])
		cmd.Dir, cmd.Env = ts.Getenv("REPO"), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			ts.Fatalf("%v\n%s", err, out)
		}
	})

	// serve-site starts site over TLS and HTTP/2, at $SITE and $SITE_ADDRESS, with its root in SITE.pem.
	define("serve-site SECRET", func(ts *testscript.TestScript, args []string) {
		server := httptest.NewUnstartedServer(site(ts, args[0]))
		server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
		server.StartTLS()
		ts.Defer(server.Close)
		ts.Setenv("SITE", server.URL)
		ts.Setenv("SITE_ADDRESS", server.Listener.Addr().String())
		root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		ts.Check(os.WriteFile(ts.MkAbs("SITE.pem"), root, 0o600))
	})

	// serve-ssh starts a server at $SSH that answers any command with its stdin.
	define("serve-ssh", func(ts *testscript.TestScript, _ []string) {
		key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize]))
		ts.Check(err)
		config := &ssh.ServerConfig{NoClientAuth: true}
		config.AddHostKey(key)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		ts.Check(err)
		ts.Defer(func() { listener.Close() })
		ts.Setenv("SSH", listener.Addr().String())
		ts.Check(os.WriteFile(ts.MkAbs("known_hosts"), append([]byte("ssh.test "), ssh.MarshalAuthorizedKey(key.PublicKey())...), 0o600))
		go echoSSH(listener, config)
	})
}

func echoSSH(listener net.Listener, config *ssh.ServerConfig) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range channels {
		session, requests, err := offer.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "exec", nil); request.Type == "exec" {
				_, _ = io.Copy(session, session)
				_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
				session.Close()
			}
		}
	}
}

// site is an API, a git host for the script's folder and an npm registry.
func site(ts *testscript.TestScript, secret string) http.Handler {
	git, err := exec.LookPath("git")
	ts.Check(err)
	work, scratch := ts.MkAbs("."), filepath.Join(ts.Getenv("CORDON_CACHE"), "scratch")
	mux := http.NewServeMux()
	mux.HandleFunc("/hello/{who}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.PathValue("who"), " over ", r.Proto)
	})
	mux.HandleFunc("/away", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+secret {
			http.Redirect(w, r, "https://other.test/landed", http.StatusFound)
		}
	})
	mux.HandleFunc("/holders/{placeholder}", func(w http.ResponseWriter, r *http.Request) {
		for _, name := range holders(r.PathValue("placeholder"), scratch) {
			if strings.HasPrefix(name, scratch) {
				fmt.Fprintln(w, "the placeholder is on the disk", filepath.Base(name))
			}
		}
		fmt.Fprint(w, "the value is in ", holders(secret, work, scratch))
	})
	mux.Handle("/repo/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + work, "GIT_HTTP_EXPORT_ALL=1"}})
	mux.HandleFunc("/tiny", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://npm.test/tiny.tgz"}}}}`)
	})
	mux.HandleFunc("/tiny.tgz", func(w http.ResponseWriter, _ *http.Request) {
		const manifest = `{"name": "tiny", "version": "1.0.0"}` + "\n"
		zipped := gzip.NewWriter(w)
		files := tar.NewWriter(zipped)
		_ = files.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
		_, _ = io.WriteString(files, manifest)
		files.Close()
		zipped.Close()
	})
	return mux
}

// holders returns, during a run, the command lines and the files under dirs that hold text.
func holders(text string, dirs ...string) []string {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				names = append(names, path)
			}
			return nil
		})
	}
	return slices.DeleteFunc(names, func(name string) bool { return !holds(name, text) })
}

// holds searches the parts of a file that are not holes.
func holds(name, secret string) bool {
	const seekData = 3
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	for at, buf := int64(0), make([]byte, 1<<20); ; at += int64(len(buf) - len(secret)) {
		if next, err := f.Seek(at, seekData); err == nil {
			at = next
		} else if at > 0 {
			return false
		}
		n, err := f.ReadAt(buf, at)
		if found := bytes.Contains(buf[:n], []byte(secret)); found || err != nil {
			return found
		}
	}
}
