package share

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/signer"
)

const sample = "../bundle/testdata/sample.cordon"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// signIn replaces the user's Docker credentials.
func signIn(t *testing.T, host, password string) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	config := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ada:"+password)))
	must(0, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
}

func TestRoundTripWithCredentials(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	})
	b, ref := must(bundle.Open(sample)), host+"/acme/sample:v1"
	signIn(t, host, "wrong")
	if _, err := Push(t.Context(), ref, b, nil); err == nil || !strings.Contains(err.Error(), "docker login "+host) {
		t.Fatalf("with the wrong password: %v", err)
	}
	signIn(t, host, "right")
	pinned := must(Push(t.Context(), ref, b, nil))
	if want := host + "/acme/sample@" + string(digest.Of(golden())); pinned != want {
		t.Errorf("pushed %s, want the golden manifest, %s", pinned, want)
	}
	for _, from := range []string{ref, pinned} {
		got, err := Pull(t.Context(), from)
		if err != nil || got.Pinned != pinned || got.Signature != nil || got.Contract.Identity() != b.Contract.Identity() {
			t.Errorf("pulling %s: got %v, %v", from, got, err)
		}
	}
}

func sign(identity digest.Digest) *signer.Signature {
	return must(signer.Sign(identity, must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))))
}

func TestTheSignatureTravels(t *testing.T) {
	host := serve(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))).ServeHTTP)
	signIn(t, host, "unused")
	b := must(bundle.Open(sample))
	sig := sign(b.Contract.Identity())
	pinned := must(Push(t.Context(), host+"/acme/sample", b, sig))
	if want := digest.Of(bytes.TrimSpace(must(os.ReadFile("testdata/signed.json")))); !strings.HasSuffix(pinned, string(want)) {
		t.Errorf("the manifest changed: %s", must(describe(b.Contract.Name(), must(os.ReadFile(sample)), sig.Armored())))
	}
	if got := must(Pull(t.Context(), pinned)).Signature.Armored(); !bytes.Equal(got, sig.Armored()) {
		t.Errorf("pulled %s", got)
	}
}

func golden() []byte { return bytes.TrimSpace(must(os.ReadFile("testdata/manifest.json"))) }

func TestPullBelievesNothing(t *testing.T) {
	file, good := must(os.ReadFile(sample)), string(golden())
	changed := bytes.Replace(file, []byte("two"), []byte("six"), 1)
	sized := func(size string) string {
		return strings.Replace(good, fmt.Sprint(`"size":`, len(file)), `"size":`+size, 1)
	}
	for name, c := range map[string]struct {
		manifest string
		file     []byte
		class    error
		want     string
	}{
		"an image":            {`{"schemaVersion":2,"layers":[]}`, nil, fault.ErrInvalid, "cordon image pull"},
		"a later format":      {strings.ReplaceAll(good, "bundle.v1", "bundle.v2"), nil, fault.ErrInvalid, "upgrade"},
		"two layers":          {strings.Replace(good, `"layers":[`, `"layers":[{},`, 1), nil, fault.ErrInvalid, "one layer"},
		"too large":           {sized("1073741825"), nil, fault.ErrInvalid, "1073741825 bytes"},
		"a negative size":     {sized("-1"), nil, fault.ErrInvalid, "-1 bytes"},
		"a bad digest":        {strings.Replace(good, digest.Of(file).Hex(), "../x", 1), nil, fault.ErrInvalid, "its manifest"},
		"another file":        {good, changed, fault.ErrRefused, "does not match"},
		"a longer file":       {sized("100"), file, fault.ErrRefused, "does not match"},
		"a shorter file":      {good, file[:100], nil, "incomplete"},
		"a changed blob":      {string(must(describe("x", changed, nil))), changed, fault.ErrRefused, "was changed"},
		"another's signature": {string(must(describe("x", file, sign(digest.Of(nil)).Armored()))), file, fault.ErrRefused, "its signature: it is not a signature of this"},
		"an empty signature":  {string(must(describe("x", file, []byte{}))), file, fault.ErrRefused, "not one whole SSH signature"},
		"no zip":              {string(must(describe("x", []byte("text"), nil))), []byte("text"), fault.ErrInvalid, "not a bundle"},
	} {
		t.Run(name, func(t *testing.T) {
			host := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.Contains(r.URL.Path, "/manifests/") {
					fmt.Fprint(w, c.manifest)
				} else if strings.Contains(r.URL.Path, "/blobs/") {
					if c.file == nil {
						t.Error("the file was asked for")
					}
					_, _ = w.Write(c.file)
				}
			})
			signIn(t, host, "unused")
			_, err := Pull(t.Context(), host+"/acme/x")
			if err == nil || !strings.Contains(err.Error(), c.want) || c.class != nil && !errors.Is(err, c.class) {
				t.Errorf("got %v, want %q of class %v", err, c.want, c.class)
			}
			if _, err := Pull(t.Context(), host+"/acme/x@"+string(digest.Of(nil))); err == nil || !strings.Contains(err.Error(), "manifest digest") {
				t.Errorf("by another digest: %v", err)
			}
		})
	}
}

func TestReferenceNamesItsRegistry(t *testing.T) {
	for _, s := range []string{"", "shipping", "acme/shipping:v1", "shipping.cordon", "./shipping.cordon", "../a/b", "r.example/UPPER", "https://r.example/ab"} {
		if ref, err := parse(s); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q gave %v, %v", s, ref, err)
		}
	}
	if got := must(parse("docker.io/acme/shipping")).Name(); got != "index.docker.io/acme/shipping:latest" {
		t.Errorf("got %s", got)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(golden())
	f.Add([]byte(`{"artifactType":"` + artifactType + `","layers":[null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := manifest(data).file(); err == nil && (file.Size <= 0 || file.Size > bundle.MaxSize || len(file.Digest.Hex()) != 64) {
			t.Errorf("accepted %+v", file)
		}
	})
}
