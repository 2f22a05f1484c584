package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// ImportTar adds a root tar with settings, as earlier releases saved an image.
func (s *Store) ImportTar(ctx context.Context, name string, r io.Reader, settings Settings) (digest.Digest, error) {
	return s.add(ctx, "", name, r, func(whole digest.Digest) (digest.Digest, error) { return s.addRoot(ctx, whole, settings) })
}

func saveOn(t *testing.T, s *Store, base digest.Digest, name string, entries ...string) (digest.Digest, error) {
	b := s.Base(base)
	defer b.Close()
	return b.Save(t.Context(), name, bytes.NewReader(tarOf(t, entries...)), sampleSettings)
}

func storedSize(s *Store) (total int64) {
	for _, file := range ok(os.ReadDir(s.blobDir())) {
		total += ok(file.Info()).Size()
	}
	return total
}

func TestSavingCostsOnlyTheLayer(t *testing.T) {
	s := newStore(t)
	base := ok(s.ImportTar(t.Context(), "base", bytes.NewReader(tarOf(t, "etc/gone=1", "big="+strings.Repeat("x", 1<<20))), Settings{}))
	before := storedSize(s)
	d := ok(saveOn(t, s, base, "saved", "etc/", "etc/.wh.gone", "etc/motd=new"))
	if grew, disk := storedSize(s)-before, s.config.Cache.Size(rootKind, key(d, arch)); grew > 5<<10 || disk > 0 {
		t.Errorf("it stored %d bytes, and a disk of %d", grew, disk)
	}
	unchanged := ok(saveOn(t, s, d, "unchanged"))
	ok(s.Remove("base"))
	ok(s.Remove("saved"))
	must(t, s.Tidy())
	wantSample(t, s, unchanged, "new")
	ok(s.Remove("unchanged"))
	wantEmpty(t, s)
}

func TestASavedImageOutlivesItsBaseAndKeepsItsDigest(t *testing.T) {
	r, s, ctx := newRegistry(t), newStore(t), t.Context()
	tag, base := r.push(t, sampleIndex(t, "one"))
	ok(s.Pull(ctx, tag))
	b := s.Base(base)
	defer b.Close()
	ok(s.Remove(tag)) // while the command runs
	d := ok(b.Save(ctx, "saved", bytes.NewReader(tarOf(t, "etc/motd=two")), sampleSettings))
	wantSample(t, s, d, "two")

	pinned := ok(s.Push(ctx, "saved", r.host+"/team/saved"))
	if imported := ok(newStore(t).Import(ctx, fileWith(t, exported(t, s, "saved")), "")); imported != d || digestOf(pinned) != d {
		t.Errorf("%s was imported as %s, and pushed as %s", d, imported, pinned)
	}
	pushed := ok(remote.Image(ok(name.ParseReference(pinned)), registryOptions()...))
	config, layers := ok(pushed.ConfigFile()), ok(pushed.Layers())
	if config.OS != "linux" || config.Architecture != arch || len(layers) != 3 {
		t.Fatalf("%d layers, and %+v", len(layers), config)
	}
	for i, layer := range layers {
		plain := ok(layer.Uncompressed())
		got, kind := ok(digest.Read(plain)), string(ok(layer.MediaType()))
		if must(t, plain.Close()); string(got) != config.RootFS.DiffIDs[i].String() || strings.HasSuffix(kind, "+gzip") != (i < 2) {
			t.Errorf("layer %d is a %s of %s, in %+v", i, kind, got, config.RootFS)
		}
	}
}

func TestABaseThatCannotTakeALayerIsEmpty(t *testing.T) {
	s, layer := newStore(t), tarOf(t, "a=1")
	ok(s.ImportTar(t.Context(), "", bytes.NewReader(layer), Settings{}))
	stack := func(n int, more string) digest.Digest {
		ids := strings.Repeat(`,"`+string(digest.Of(layer))+`"`, n) + more
		return ok(s.put(t.Context(), "", strings.NewReader(`{"rootfs":{"diff_ids":[`+ids[1:]+`]}}`)))
	}
	for d, want := range map[digest.Digest]bool{
		"": false, stack(maxLayers-1, ""): true, stack(maxLayers, ""): false, stack(1, `,"`+string(digest.Of(nil))+`"`): false,
	} {
		b := s.Base(d)
		if b.Close(); b.Layered() != want {
			t.Errorf("%q: layered is %v", d, !want)
		}
	}
	_, err := saveOn(t, s, "", "empty")
	wantError(t, err, "no files")
}

func TestALayerCannotGrowOnTheHost(t *testing.T) {
	s := newStore(t)
	b := s.Base(ok(s.ImportTar(t.Context(), "agent", bytes.NewReader(tarOf(t, "a=1")), Settings{})))
	defer b.Close()
	before := storedSize(s)

	var zeros, sparse bytes.Buffer
	z := gzip.NewWriter(&zeros)
	ok(z.Write(make([]byte, 1<<20)))
	must(t, z.Close())
	w := tar.NewWriter(&sparse) // which drops these records under their real names
	must(t, w.WriteHeader(&tar.Header{Name: "hole", PAXRecords: map[string]string{"XXX.sparse.size": "1048576", "XXX.sparse.numblocks": "1", "XXX.sparse.map": "0,0"}}))
	must(t, w.Close())

	for layer, want := range map[string]string{
		zeros.String(): "compressed layer", xzMagic: "compressed layer", zstdMagic: "compressed layer", lz4Magic: "compressed layer",
		strings.ReplaceAll(sparse.String(), "XXX", "GNU"): "sparse file",
	} {
		_, err := b.Save(t.Context(), "agent", strings.NewReader(layer), Settings{})
		if wantError(t, err, want); !errors.Is(err, fault.ErrInvalid) || storedSize(s) != before {
			t.Errorf("%v is not bad input, or the store changed", err)
		}
	}
}

func TestSaveRefusesABadLayer(t *testing.T) {
	s := newStore(t)
	base := ok(s.ImportTar(t.Context(), "agent", bytes.NewReader(tarOf(t, "a=1")), Settings{}))
	before := storedSize(s)
	for entries, want := range map[string]string{
		"b=>/etc/passwd":         "not a file in the image",
		"a->b b->a a/x=1":        "loop",
		strings.Repeat("n", 256): "too long",
	} {
		_, err := saveOn(t, s, base, "agent", strings.Fields(entries)...)
		if wantError(t, err, want); !errors.Is(err, fault.ErrInvalid) || storedSize(s) != before || ok(s.Resolve(t.Context(), "agent")) != string(base) {
			t.Errorf("%v is not bad input, or the store changed", err)
		}
	}
}
