//go:build linux && amd64

package vm_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
)

// members reads a tar. Each header's Linkname ends in the content.
func members(t *testing.T, data []byte) map[string]*tar.Header {
	all := map[string]*tar.Header{}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		content, problem := io.ReadAll(r)
		if err := errors.Join(err, problem); err != nil {
			t.Fatal(err)
		}
		h.Linkname += string(content)
		all[h.Name] = h
	}
}

func TestALayerOnItsBaseIsTheWholeRoot(t *testing.T) {
	h := newHost(t, true, 0)
	images := image.Open(image.Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())})
	// run returns the tar that job saves, when it runs in the image d.
	run := func(d digest.Digest, job vm.Job) []byte {
		t.Helper()
		if d != "" {
			disk, err := images.Root(t.Context(), d)
			if err != nil {
				t.Fatal(err)
			}
			defer disk.Close()
			job.Root = disk.File
		}
		var root bytes.Buffer
		job.SaveRoot = &root
		h.run(t.Context(), t, job).want(t, 0, "")
		return root.Bytes()
	}
	save := func(on digest.Digest, layer []byte) digest.Digest {
		t.Helper()
		base := images.Base(on)
		defer base.Close()
		d, err := base.Save(t.Context(), "", bytes.NewReader(layer), image.Settings{})
		if err != nil {
			t.Fatal(err)
		}
		return d
	}

	busybox := run("", vm.Job{Command: sh(`set -e; mkdir /t; cd /t
		mkdir -p still/deep gone/sub opaque/sub moved/sub onto/sub tofile/sub real /etc/ssl/certs
		for f in still/deep/f gone/sub/f opaque/f opaque/sub/f moved/f moved/sub/f moved/sub/lost onto/old onto/sub/old tofile/sub/f \
			real/f todir todevice deleted shadowed owned pair linked /etc/ssl/certs/ca-certificates.crt; do echo $f >$f; done
		ln pair pair2; ln moved/sub/f still/deep/twin; ln moved/f moved/f2; ln -s real link`)})
	var extra bytes.Buffer // what no saved root has, and Busybox cannot set
	w, note := tar.NewWriter(&extra), map[string]string{"SCHILY.xattr.user.note": "kept"}
	for _, name := range strings.Fields("t/noted t/moved/noted tmp/old work/old etc/resolv.conf") {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, PAXRecords: note}); err != nil {
			t.Fatal(err)
		}
	}
	base := save(save("", busybox), append(extra.Bytes(), make([]byte, 1024)...))

	change := func(layer bool) []byte {
		return run(base, vm.Job{SaveLayer: layer, Egress: &egress{}, Work: staged(t, "private"), Command: sh(`set -e; cd /t
			rm -r gone opaque onto tofile todir todevice deleted link
			mkdir -p opaque/sub todir link; echo new | tee opaque/sub/new todir/f tofile link/g .wh.shadowed /tmp/private /etc/resolv.conf >>pair
			mv moved onto; rm onto/sub/lost; mknod todevice c 1 3; mkfifo pipe; ln linked linked2; ln -s nowhere dangling
			chown 5:6 owned noted; chmod 4750 owned; chmod 700 real; umount -l /proc`)})
	}
	layer := change(true)
	for name := range members(t, layer) {
		if strings.Contains(name, "private") || strings.HasPrefix(name, "bin") || slices.Contains(strings.Fields("t/still/deep/f t/real/f t/pair2 etc/passwd"), name) {
			t.Errorf("the layer has %s", name)
		}
	}
	if len(layer) > 64<<10 || bytes.Contains(layer, []byte("THE CA")) {
		t.Errorf("the layer has %d bytes, or the run's CA", len(layer))
	}
	want, got := members(t, change(false)), members(t, run(save(base, layer), vm.Job{Command: sh("true")}))
	if want["t/still/deep/twin"].Typeflag != tar.TypeLink || len(want["t/noted"].PAXRecords) != 1 {
		t.Error("the whole root lacks a hard link or an attribute")
	}
	for name, a := range want {
		b := got[name]
		if delete(got, name); b == nil || a.Typeflag != b.Typeflag || a.Mode != b.Mode || a.Uid != b.Uid || a.Gid != b.Gid || a.Linkname != b.Linkname || !maps.Equal(a.PAXRecords, b.PAXRecords) {
			t.Errorf("%s is %+.200v, want %+.200v", name, b, a)
		}
	}
	for name := range got {
		t.Errorf("%s should be gone", name)
	}
}
