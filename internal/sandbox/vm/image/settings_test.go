package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"example.com/cordon/internal/digest"
)

func TestOwnCommand(t *testing.T) {
	layer := tarOf(t, "a=1")
	for config, want := range map[string][]string{
		`"Entrypoint":["/init","--"],"Cmd":["sh","-l"]`: {"/init", "--", "sh", "-l"},
		`"Entrypoint":["/init"],"Cmd":null`:             {"/init"},
		`"Entrypoint":[""],"Cmd":["sh"]`:                {"sh"},
		`"Entrypoint":"/my init","Cmd":"up"`:            {"/my init", "up"},
		`"Env":null`:                                    nil,
	} {
		s := newStore(t)
		archive := tarOf(t, `manifest.json=[{"Config":"c","Layers":["l"]}]`, "l="+string(layer),
			fmt.Sprintf(`c={"config":{%s},"rootfs":{"diff_ids":[%q]}}`, config, digest.Of(layer)))
		settings := ok(s.Settings(ok(s.Import(t.Context(), fileWith(t, archive), ""))))
		again := ok(s.Settings(ok(s.ImportTar(t.Context(), "", bytes.NewReader(layer), settings))))
		if !slices.Equal(settings.Command(), want) || !slices.Equal(again.Command(), want) {
			t.Errorf("%s: got %q, and %q once saved; want %q", config, settings.Command(), again.Command(), want)
		}
	}
}

func TestAttachmentsAreNotImages(t *testing.T) {
	index, dir := sampleIndex(t, "oci"), t.TempDir()
	want, saved := ok(index.Digest()).String(), ok(layout.Write(dir, empty.Index))
	about := func(annotation string) layout.Option {
		return layout.WithAnnotations(map[string]string{annotation: want})
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(t, errors.Join(
		saved.AppendImage(sample(t, arch, "signature"), about("io.containerd.manifest.subject")),
		saved.AppendIndex(index),
		saved.AppendImage(sample(t, arch, "attestation"), about("vnd.docker.reference.digest")),
		w.AddFS(os.DirFS(dir)), w.Close()))
	if got := ok(newStore(t).Import(t.Context(), fileWith(t, archive.Bytes()), "")); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestKernelCachedWithoutFUSEServesWhenNoOtherCanBeHad(t *testing.T) {
	t.Setenv("PATH", "")
	if _, _, err := hostKernel(os.DirFS("/")); err == nil {
		t.Skip("this host has a kernel to copy")
	}
	s, agent := newStore(t), fileWith(t, []byte("agent"))
	if _, err := s.Boot(t.Context(), agent, ""); err == nil {
		t.Fatal("it booted with no kernel")
	}
	const earlier = elfMagic + " earlier"
	_, _, err := s.config.Cache.Bytes("kernel-kit", key("distribution", arch), func(w io.Writer) error {
		return cbor.NewEncoder(w).Encode(linux{Image: []byte(earlier)})
	})
	must(t, err)
	boot := ok(s.Boot(t.Context(), agent, ""))
	must(t, errors.Join(boot.Kernel.Close(), boot.Initramfs.Close()))
	if boot.Kernel.Digest != digest.Of([]byte(earlier)) {
		t.Errorf("the kernel is %s", boot.Kernel.Digest)
	}
}
