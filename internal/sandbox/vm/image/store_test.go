package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
)

func newStore(t *testing.T) *Store {
	return Open(Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())})
}

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fileWith(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// debugfs has e2fsprogs check the image's root disk, and answer a request about it.
func debugfs(t *testing.T, s *Store, d digest.Digest, request string) string {
	t.Helper()
	root := ok(s.Root(t.Context(), d))
	defer root.Close()
	if _, err := os.Stat("/sbin/debugfs"); err != nil {
		t.Skip("needs e2fsprogs")
	}
	// tar2ext4 never sets the padding, which only a writer would read.
	out, err := exec.Command("/sbin/e2fsck", "-fn", root.Name()).CombinedOutput()
	if err != nil && (bytes.Count(out, []byte("? no")) != 1 || !bytes.Contains(out, []byte("Padding at end of inode bitmap"))) {
		t.Fatalf("e2fsck: %v\n%s", err, out)
	}
	return string(ok(exec.Command("/sbin/debugfs", "-R", request, root.Name()).Output()))
}

var sampleSettings = Settings{Env: []string{"PATH=/opt/bin"}, User: "app", Dir: "/srv"}

func sample(t *testing.T, architecture, content string) v1.Image {
	image := ok(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: sampleSettings.Env, User: sampleSettings.User, WorkingDir: sampleSettings.Dir},
	}))
	for _, data := range [][]byte{tarOf(t, "etc/gone=1", "etc/motd=old"), tarOf(t, "etc/.wh.gone", "etc/motd="+content)} {
		layer := ok(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }))
		image = ok(mutate.AppendLayers(image, layer))
	}
	return image
}

func sampleIndex(t *testing.T, content string) v1.ImageIndex {
	variant := func(architecture, content string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: sample(t, architecture, content), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}}
	}
	return mutate.AppendManifests(empty.Index, variant("s390x", "foreign"), variant(arch, content))
}

func wantSample(t *testing.T, s *Store, d digest.Digest, content string) {
	t.Helper()
	root := ok(s.Root(t.Context(), d))
	defer root.Close()
	if !reflect.DeepEqual(root.Config, sampleSettings) || root.Digest != ok(digest.Read(root)) {
		t.Errorf("settings %+v, digest %s", root.Config, root.Digest)
	}
	if got := debugfs(t, s, d, "cat /etc/motd"); got != content || strings.Contains(debugfs(t, s, d, "ls /etc"), "gone") {
		t.Errorf("/etc/motd is %q, want %q, and no /etc/gone", got, content)
	}
}

func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	if blobs, _ := os.ReadDir(s.blobDir()); len(blobs) > 0 || len(ok(s.List())) > 0 {
		t.Errorf("left behind: %v, %v", blobs, ok(s.List()))
	}
}

// A privateRegistry wants a password, which is in the user's Docker configuration.
type privateRegistry struct {
	host     string
	requests atomic.Int64
	lie      atomic.Bool
}

func newRegistry(t *testing.T) *privateRegistry {
	r, inner := new(privateRegistry), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		if _, password, _ := req.BasicAuth(); password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.lie.Load() && strings.Contains(req.URL.Path, "/blobs/") {
			_, _ = w.Write(tarOf(t, "other=1"))
		} else {
			inner.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte("me:sesame")))
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	return r
}

func (r *privateRegistry) push(t *testing.T, index v1.ImageIndex) (tag string, d digest.Digest) {
	tag = r.host + "/team/tool:1"
	must(t, remote.WriteIndex(ok(name.ParseReference(tag)), index, remote.WithAuthFromKeychain(authn.DefaultKeychain)))
	return tag, digest.Digest(ok(index.Digest()).String())
}

func TestPull(t *testing.T) {
	r, s, ctx := newRegistry(t), newStore(t), t.Context()
	tag, d := r.push(t, sampleIndex(t, "one"))
	want := r.host + "/team/tool@" + string(d)
	before := r.requests.Load()
	if _, err := s.Root(ctx, d); !errors.Is(err, fault.ErrRefused) || ok(s.Pin(ctx, want)) != want || r.requests.Load() != before {
		t.Fatalf("an image that is not here: %v, after %d requests", err, r.requests.Load()-before)
	}
	if got := ok(s.Resolve(ctx, tag)); got != want {
		t.Fatalf("pinned as %s, want %s", got, want)
	}
	wantSample(t, s, d, "one")

	_, moved := r.push(t, sampleIndex(t, "two"))
	before = r.requests.Load()
	if ok(s.Resolve(ctx, tag)) != want || ok(s.Pull(ctx, want)) != want || r.requests.Load() != before {
		t.Error("an image that is here was looked up again")
	}
	if got := digestOf(ok(s.Pull(ctx, tag))); got != moved {
		t.Errorf("pull left the tag at %s", got)
	}
	other := newStore(t)
	ok(other.Pull(ctx, want))
	wantSample(t, other, d, "one")

	ok(s.Remove(d.Short()))
	must(t, os.RemoveAll(s.config.Cache.Dir()))
	wantSample(t, s, moved, "two") // they shared a layer
	ok(s.Remove(tag))
	wantEmpty(t, s)
}

func TestPullFails(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	tag, _ := r.push(t, sampleIndex(t, "one"))
	r.lie.Store(true)
	_, err := s.Pull(t.Context(), tag)
	wantError(t, err, "checksum")
	must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte("{}"), 0o600))
	_, err = s.Pull(t.Context(), tag)
	wantError(t, err, "docker login "+r.host)
	wantEmpty(t, s)
}

func TestDamageIsFoundAndMended(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	tag, d := r.push(t, sampleIndex(t, "one"))
	pinned := ok(s.Pull(t.Context(), tag))
	root := ok(s.Root(t.Context(), d))
	must(t, errors.Join(root.Close(), os.WriteFile(root.Name(), make([]byte, ok(os.Stat(root.Name())).Size()), 0o600)))
	wantSample(t, s, d, "one")
	for _, blob := range ok(s.catalog()).Images[d].Blobs {
		must(t, errors.Join(os.WriteFile(s.blobPath(blob), tarOf(t, "evil=1"), 0o600), os.RemoveAll(s.config.Cache.Dir())))
		if _, err := s.Root(t.Context(), d); !errors.Is(err, errDamaged) {
			t.Fatalf("with %s replaced: %v", blob, err)
		}
		ok(s.Pull(t.Context(), pinned))
	}
	wantSample(t, s, d, "one")
}

func saved(t *testing.T, images ...v1.Image) []byte {
	var out bytes.Buffer
	refs := map[name.Reference]v1.Image{}
	for i, image := range images {
		refs[ok(name.NewTag(fmt.Sprint("python:", i)))] = image
	}
	must(t, tarball.MultiRefWrite(refs, &out))
	return out.Bytes()
}

func TestImportArchives(t *testing.T) {
	index, dir := sampleIndex(t, "oci"), t.TempDir()
	must(t, ok(layout.Write(dir, empty.Index)).AppendIndex(index))
	var oci bytes.Buffer
	w := tar.NewWriter(&oci)
	must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	image := sample(t, arch, "saved")
	for content, c := range map[string]struct {
		data []byte
		want v1.Hash
	}{"oci": {oci.Bytes(), ok(index.Digest())}, "saved": {saved(t, image), ok(image.ConfigName())}} {
		s := newStore(t)
		d := ok(s.Import(t.Context(), fileWith(t, c.data), ""))
		if list := ok(s.List()); string(d) != c.want.String() || len(list) != 1 || len(list[0].Names) != 0 {
			t.Errorf("%s: got %s, want %s with no name; listed %v", content, d, c.want, list)
		}
		must(t, os.RemoveAll(s.config.Cache.Dir()))
		wantSample(t, s, d, content)
	}
}

func TestRootTarHasOneDigest(t *testing.T) {
	plain := tarOf(t, "manifest.json={}", "hello=world")
	want := digest.Of(fmt.Appendf(nil, `{"config":{},"rootfs":{"type":"layers","diff_ids":[%q]}}`, digest.Of(plain)))
	var gz, x, zst bytes.Buffer
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gz), ok(xz.NewWriter(&x)), ok(zstd.NewWriter(&zst))} {
		ok(w.Write(plain))
		must(t, w.Close())
	}
	for _, data := range [][]byte{plain, gz.Bytes(), x.Bytes(), zst.Bytes()} {
		s, path, notices := newStore(t), fileWith(t, data), 0
		first := ok(s.Resolve(t.Context(), path))
		s.config.Notice = func(string, ...any) { notices++ }
		if again := ok(s.Resolve(t.Context(), path)); first != string(want) || again != first || notices > 0 {
			t.Errorf("got %s, then %s after %d notices; want %s", first, again, notices, want)
		}
		must(t, os.WriteFile(path, tarOf(t, "changed=1"), 0o600))
		if ok(s.Resolve(t.Context(), path)) == first {
			t.Error("a changed file kept its digest")
		}
	}
}

func TestImportRefuses(t *testing.T) {
	whole := tarOf(t, "a=1", "b=2")
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "not a whole tar"},
		{bytes.Repeat([]byte("FROM debian\n"), 100), "not a whole tar"},
		{whole[:1024], "not a whole tar"},
		{whole[:1100], "not a whole tar"},
		{tarOf(t), "no files"},
		{tarOf(t, "oci-layout={}", `index.json={"manifests":[{"digest":"sha256:../../x"}]}`), "not a digest"},
		{tarOf(t, `manifest.json=[{"Config":"../../etc/passwd"}]`), "lacks"},
		{tarOf(t, `manifest.json=[{"Config":"c","Layers":["l"]}]`, "l=other", "c="+string(ok(configurationOf(digest.Of(whole), Settings{})))), "does not match"},
		{saved(t, sample(t, "s390x", "x")), "not linux/" + arch},
		{saved(t, sample(t, arch, "x"), sample(t, arch, "y")), "several images"},
	} {
		s := newStore(t)
		_, err := s.Import(t.Context(), fileWith(t, c.data), "x1")
		if wantError(t, err, c.want); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%v is not bad input", err)
		}
		wantEmpty(t, s)
	}
}

func TestDiskKeepsMetadata(t *testing.T) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	attributes := map[string]string{xattr + "user.note": "kept", xattr + "security.capability": "cap", xattr + "trusted.overlay.redirect": "/x"}
	must(t, errors.Join(
		w.WriteHeader(&tar.Header{Name: "日本/tool", Mode: 0o4750, Uid: 100000, Gid: 42, PAXRecords: attributes}),
		w.WriteHeader(&tar.Header{Name: "same", Typeflag: tar.TypeLink, Linkname: "日本/tool"}), w.Close()))
	s := newStore(t)
	d := ok(s.ImportTar(t.Context(), "", &data, Settings{}))
	got := strings.Join(strings.Fields(debugfs(t, s, d, "stat /日本/tool")), " ")
	for _, want := range []string{"Mode: 04750", "User: 100000 Group: 42", "Links: 2", `user.note (4) = "kept"`, "security.capability"} {
		if !strings.Contains(got, want) || strings.Contains(got, "overlay") {
			t.Errorf("want %q, and nothing for the overlay, in %s", want, got)
		}
	}
}

func TestNames(t *testing.T) {
	s, ctx := newStore(t), t.Context()
	var d digest.Digest
	for _, name := range []string{"agent:latest", "team/agent:2"} {
		d = ok(s.ImportTar(ctx, name, bytes.NewReader(tarOf(t, "etc/motd=hi")), sampleSettings))
	}
	if got, want := ok(os.ReadFile(s.catalogPath())), ok(os.ReadFile("testdata/catalog.json")); !bytes.Equal(got, want) {
		t.Errorf("the catalog's format, or a root tar's digest, changed:\n%s", got)
	}
	for _, spelling := range []string{"agent", "docker.io/library/agent:latest", "team/agent:2", string(d), d.Short(), d.Hex()[:12]} {
		if got, _ := ok(s.catalog()).find(spelling); got != string(d) {
			t.Errorf("%s is %q", spelling, got)
		}
	}
	for _, bad := range []string{"Agent", "a b", "x.tar", "../x", string(d), "agent@" + string(d)} {
		if _, err := s.ImportTar(ctx, bad, bytes.NewReader(tarOf(t, "a=1")), Settings{}); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("the name %q: %v", bad, err)
		}
	}
	_, err := s.Remove("agnet")
	wantError(t, err, `"agent"`)
	if ok(s.Remove("agent")) {
		t.Error("an image went while it had a name")
	}
	wantSample(t, s, d, "hi")
	ok(s.Remove("team/agent:2"))
	wantEmpty(t, s)
}

func FuzzArchive(f *testing.F) {
	f.Add(tarOf(f, `manifest.json=[{"Config":"c"}]`, "c->d", `d={"rootfs":{"diff_ids":[]}}`))
	f.Fuzz(func(_ *testing.T, data []byte) {
		a, err := scanArchive(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
		if err != nil {
			return
		}
		a.saved()
		for name := range a {
			if o, err := trace(digest.Of(nil), func(digest.Digest, bool) ([]byte, error) { return a.read(name) }); err == nil {
				for _, layer := range o.layers {
					ok(digest.Parse(string(layer.Digest)))
				}
			}
		}
	})
}

func FuzzKernel(f *testing.F) {
	f.Add([]byte(debMagic + fmt.Sprintf("%-48s%-10d`\n", "data.tar", 2048) + string(tarOf(f, "boot/vmlinuz="+elfMagic))))
	f.Add(append(append(make([]byte, 0x202), "HdrS"...), make([]byte, 0x100)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		k, modules := new(linux), newModuleSet(microvmDrivers())
		if walkDeb(bytes.NewReader(data), k.gather(modules)) == nil {
			_ = k.finish(modules)
		}
		if got := unpackKernel(data); !bytes.Equal(got, data) && !bytes.HasPrefix(got, []byte(elfMagic)) || len(release(data)) > 128 {
			t.Error("unpacked to something that is no kernel")
		}
	})
}
