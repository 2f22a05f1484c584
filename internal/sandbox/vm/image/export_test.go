package image

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

func exported(t *testing.T, s *Store, what string) []byte {
	var out bytes.Buffer
	ok(s.Export(t.Context(), what, &out))
	return out.Bytes()
}

func TestExportAndPush(t *testing.T) {
	r, ctx := newRegistry(t), t.Context()
	pull := func(s *Store, image remote.Taggable) string {
		tag := r.host + "/team/source:1"
		must(t, remote.Push(ok(name.NewTag(tag)), image, registryOptions()...))
		ok(s.Pull(ctx, tag))
		return tag
	}
	for kind, c := range map[string]struct {
		add   func(s *Store, content string) (name string)
		moves string // why a registry has it under another digest
	}{
		"manifest": {func(s *Store, content string) string { return pull(s, sample(t, arch, content)) }, ""},
		"lone": {func(s *Store, content string) string {
			return pull(s, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: sample(t, arch, content)}))
		}, ""},
		"index": {func(s *Store, content string) string { return pull(s, sampleIndex(t, content)) }, "variant is here"},
		"docker": {func(s *Store, content string) string {
			ok(s.Import(ctx, fileWith(t, saved(t, sample(t, arch, content))), "agent"))
			return "agent"
		}, "without a manifest"},
		"root": {func(s *Store, content string) string {
			ok(s.ImportTar(ctx, "agent", bytes.NewReader(tarOf(t, "etc/motd="+content)), sampleSettings))
			return "agent"
		}, "without a manifest"},
	} {
		t.Run(kind, func(t *testing.T) {
			s, other := newStore(t), newStore(t)
			called := c.add(s, kind)
			d, archive := digestOf(ok(s.Resolve(ctx, called))), exported(t, s, called)
			if got := ok(other.Import(ctx, fileWith(t, archive), "")); got != d || !bytes.Equal(exported(t, other, string(d)), exported(t, s, d.Short())) {
				t.Errorf("%s came back as %s, or was exported differently", d, got)
			}
			wantSample(t, other, d, kind)
			tag := ok(name.NewTag(called))
			asDocker := ok(tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, &tag))
			if flat := ok(io.ReadAll(mutate.Extract(asDocker))); !bytes.Contains(flat, []byte(kind+"\x00")) {
				t.Error("read as a docker save archive, it lacks its file")
			}

			var said string
			s.config.Notice = func(format string, args ...any) {
				if strings.Contains(format, "another digest") {
					said = args[1].(string)
				}
			}
			to, third := r.host+"/team/"+kind+":2", newStore(t)
			pinned := ok(s.Push(ctx, called, to))
			if kept := digestOf(pinned) == d; kept != (c.moves == "") || kept != (said == "") || !strings.Contains(said, c.moves) {
				t.Errorf("%s was pushed as %s, because %q", d, pinned, said)
			}
			if got := ok(third.Pull(ctx, to)); got != pinned {
				t.Errorf("pushed %s, and pulled %s", pinned, got)
			}
			wantSample(t, third, digestOf(pinned), kind)
		})
	}
}

func TestExportHoldsARepeatedLayerOnce(t *testing.T) {
	s, image := newStore(t), sample(t, arch, "repeated")
	layers := ok(image.Layers())
	image = ok(mutate.AppendLayers(image, layers[1]))
	d := ok(s.Import(t.Context(), fileWith(t, saved(t, image)), ""))
	archive := exported(t, s, string(d))
	if n := bytes.Count(archive, []byte("repeated")); n != 1 || ok(newStore(t).Import(t.Context(), fileWith(t, archive), "")) != d {
		t.Errorf("the layer is there %d times, or the digest changed", n)
	}
}

func TestExportAndPushRefuse(t *testing.T) {
	r, s, ctx := newRegistry(t), newStore(t), t.Context()
	layer, to := tarOf(t, "a=1"), r.host+"/team/agent"
	d := ok(s.Import(ctx, fileWith(t, layer), "agent"))
	_, err := s.Export(ctx, "agnet", io.Discard)
	wantError(t, err, `"agent"`)
	for _, c := range [][2]string{{"absent", to}, {"agent", to + "@" + string(d)}, {"agent", r.host + "/Team"}} {
		if _, err := s.Push(ctx, c[0], c[1]); !errors.Is(err, fault.ErrInvalid) || r.requests.Load() > 0 {
			t.Errorf("%s: %v, after %d requests", c, err, r.requests.Load())
		}
	}
	for _, noRegistry := range []string{"", "agent", "team/agent:1", "./agent"} {
		_, err := s.Push(ctx, "absent", noRegistry)
		wantError(t, err, "want lower-case REGISTRY/NAME")
	}

	must(t, os.WriteFile(s.blobPath(digest.Of(layer)), tarOf(t, "a=2"), 0o600))
	_, err = s.Export(ctx, "agent", io.Discard)
	wantError(t, err, errDamaged.Error())
	_, err = s.Push(ctx, "agent", to)
	wantError(t, err, "cannot push")
	_, err = newStore(t).Pull(ctx, to)
	wantError(t, err, "UNKNOWN")

	must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte("{}"), 0o600))
	_, err = s.Push(ctx, "agent", to)
	wantError(t, err, "docker login "+r.host)
}
