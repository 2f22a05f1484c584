package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/store"
)

// pack compresses data as a file with that suffix would be.
func pack(suffix string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch suffix {
	case ".gz":
		w = gzip.NewWriter(&out)
	case ".xz":
		w, _ = xz.WriterConfig{CheckSum: xz.CRC32, DictCap: 1 << 16}.NewWriter(&out)
	case ".zst":
		w, _ = zstd.NewWriter(&out)
	default:
		return data
	}
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func bzImage(release string, payload []byte) []byte {
	setup := make([]byte, 0x400)
	setup[0x1f1], setup[0x20f] = 1, 1
	copy(setup[0x202:], "HdrS")
	copy(setup[0x300:], release+" (builder)")
	binary.LittleEndian.PutUint32(setup[0x24c:], uint32(len(payload)))
	return append(setup, payload...)
}

// moduleNeeding returns an ELF file with only a .modinfo section, which holds the sections' names too.
func moduleNeeding(depends string) []byte {
	info := "\x00.modinfo\x00depends=" + depends + "\x00"
	header := elf.Header64{Version: 1, Shoff: 64, Shentsize: 64, Shnum: 2, Shstrndx: 1}
	copy(header.Ident[:], elfMagic+"\x02\x01\x01")
	code, _ := binary.Append(nil, binary.LittleEndian, header)
	code, _ = binary.Append(code, binary.LittleEndian, []elf.Section64{{}, {Name: 1, Type: uint32(elf.SHT_STRTAB), Off: 192, Size: uint64(len(info))}})
	return append(code, info...)
}

// install adds a kernel whose ext4 and virtio_mmio are modules.
func install(root fstest.MapFS, file, release, suffix string) fstest.MapFS {
	dir := "lib/modules/" + release
	root[file] = &fstest.MapFile{Data: bzImage(release, nil)}
	root[dir+"/modules.builtin"] = &fstest.MapFile{Data: []byte("a/virtio.ko\na/virtio_ring.ko\na/virtio_blk.ko\na/virtio_console.ko\na/overlay.ko\n")}
	for name, depends := range map[string]string{"ext4": "jbd2,new-helper", "jbd2": "", "new-helper": "deeper", "deeper": "", "virtio_mmio": "", "unused": ""} {
		root[dir+"/kernel/a/"+name+".ko"+suffix] = &fstest.MapFile{Data: pack(suffix, moduleNeeding(depends))}
	}
	return root
}

func TestInstalledKernelIsFound(t *testing.T) {
	for _, c := range []struct{ file, release, suffix string }{
		{"lib/modules/6.11.4-301.fc41.x86_64/vmlinuz", "6.11.4-301.fc41.x86_64", ".xz"},
		{"lib/modules/6.12.1-arch1-1/vmlinuz", "6.12.1-arch1-1", ".zst"},
		{"boot/vmlinuz-6.10.0", "6.10.0", ""},
		{"boot/vmlinuz-virt", "6.12.8-0-virt", ".gz"},
	} {
		root := install(fstest.MapFS{}, c.file, c.release, c.suffix)
		install(root, "lib/modules/6.9.0/vmlinuz", "6.9.0", "")                      // older
		root["boot/vmlinuz-0-rescue"] = &fstest.MapFile{Data: bzImage("7.0.0", nil)} // newer, with no modules
		k, file, err := hostKernel(root)
		if err != nil || file != "/"+c.file {
			t.Fatalf("took %q, want %s: %v", file, c.file, err)
		}
		var names []string
		for _, m := range k.Modules {
			names = append(names, m.Name)
		}
		if !slices.Equal(names, []string{"virtio_mmio", "jbd2", "deeper", "new_helper", "ext4"}) ||
			!bytes.Equal(k.Modules[0].Code, moduleNeeding("")) || release(k.Image) != c.release {
			t.Errorf("%s: release %q, modules %v", c.file, release(k.Image), names)
		}
	}
}

// rootOnly is a file system with one file that the user may not open.
type rootOnly struct {
	fs.FS
	file string
}

func (r rootOnly) Open(name string) (fs.File, error) {
	if name == r.file {
		return nil, fs.ErrPermission
	}
	return r.FS.Open(name)
}

func wantAdvice(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) || strings.Contains(err.Error(), " --") {
			t.Errorf("got %v, want %q and no flag", err, w)
		}
	}
}

func TestUnusableKernelIsExplained(t *testing.T) {
	const kernel, modules = "boot/vmlinuz-6.1", "lib/modules/6.1/kernel/a/"
	with := func(file string, data []byte) fs.FS {
		root := install(fstest.MapFS{}, kernel, "6.1", ".xz")
		if root[file] = (&fstest.MapFile{Data: data}); data == nil {
			delete(root, file)
		}
		return root
	}
	for words, root := range map[string]fs.FS{
		"found no kernel":           fstest.MapFS{},
		"older than Linux 5.13":     install(fstest.MapFS{}, kernel, "5.4.0", ""),
		"not a kernel":              with(kernel, []byte("notes")),
		"driver virtio_mmio is not": with(modules+"virtio_mmio.ko.xz", nil),
		`needs the module "deeper"`: with(modules+"deeper.ko.xz", nil),
		"module jbd2: ":             with(modules+"jbd2.ko.xz", pack(".xz", moduleNeeding(""))[:40]),
		"ext4: permission denied":   rootOnly{with("", nil), modules + "ext4.ko.xz"},
	} {
		_, _, err := hostKernel(root)
		wantAdvice(t, err, words, distro.Install(distro.Kernel))
	}
	_, _, err := hostKernel(rootOnly{with("", nil), kernel})
	wantAdvice(t, err, "permission denied", `sudo cat "/boot/vmlinuz-6.1"`, "CORDON_KERNEL")
}

func TestKernelIsUnpacked(t *testing.T) {
	inner := []byte(elfMagic + "\x12\x00\x00\x00Xen\x00")
	for _, suffix := range []string{".gz", ".xz", ".zst"} {
		payload := pack(suffix, inner)
		if suffix != ".gz" { // which ends with the size by itself
			payload = binary.LittleEndian.AppendUint32(payload, uint32(len(inner)))
		}
		if got := unpackKernel(bzImage("6.1", payload)); !bytes.Equal(got, inner) {
			t.Errorf("%s: got %.20q", suffix, got)
		}
	}
}

// folderOf returns a folder with these programs. One that starts with / is a link.
func folderOf(t *testing.T, programs map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range programs {
		var err error
		if strings.HasPrefix(content, "/") {
			err = os.Symlink(content, filepath.Join(dir, name))
		} else {
			err = writeProgram(filepath.Join(dir, name), []byte(content))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAptIsUsedOnlyWithDebiansPackages(t *testing.T) {
	t.Setenv("PATH", folderOf(t, map[string]string{"apt-get": "", "dpkg-deb": ""}))
	if !hasApt(distro.Debian) || !hasApt(distro.Unknown) || hasApt(distro.Fedora) || hasApt(distro.Arch) {
		t.Error("with apt-get and dpkg-deb, the family does not decide")
	}
	t.Setenv("PATH", folderOf(t, map[string]string{"apt-get": ""}))
	if hasApt(distro.Unknown) {
		t.Error("an apt-get for RPMs is used")
	}
}

func TestSplitKernelPackagesAreFollowed(t *testing.T) {
	t.Setenv("PATH", folderOf(t, map[string]string{"apt-cache": `#!/bin/sh
case $2 in
linux-image-cloud-*) printf '%s\n' "$2" '  Depends: linux-base-cloud' '  Depends: linux-image-7.2' ;;
linux-image-7.2) printf '%s\n' "$2" '  Depends: linux-base-7.2' '  Depends: linux-binary-7.2' '  Depends: linux-modules-7.2' '  Suggests: linux-modules-extra' ;;
esac`}))
	names, err := kernelPackages(t.Context(), apt{})
	if want := []string{"linux-binary-7.2", "linux-modules-7.2", "linux-image-7.2"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %v (%v), want %v", names, err, want)
	}
}

func TestBusyboxMustBeStatic(t *testing.T) {
	static := string(moduleNeeding("")) // an ELF file that names no loader
	dynamic := folderOf(t, map[string]string{"busybox": "/bin/sh"})
	t.Chdir(folderOf(t, map[string]string{"busybox": static}))
	for words, path := range map[string]string{
		"on the PATH: ":      "./.",
		"dynamically linked": dynamic,
		"as a Linux program": folderOf(t, map[string]string{"busybox": "#!/bin/sh\n"}),
	} {
		t.Setenv("PATH", path)
		_, err := Open(Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())}).Root(t.Context(), "")
		wantAdvice(t, err, words, distro.Install(distro.Busybox))
	}
	later := folderOf(t, map[string]string{"busybox.static": static})
	t.Setenv("PATH", dynamic+":"+later)
	if file, err := hostBusybox(); file != filepath.Join(later, "busybox.static") {
		t.Errorf("took %q: %v", file, err)
	}
}

func TestMissingPopplerIsExplained(t *testing.T) {
	for words, programs := range map[string]map[string]string{
		"no pdfinfo":                   nil,
		"exit status 1":                {"pdfinfo": "", "ldd": "#!/bin/sh\nexit 1"},
		"lacks its library libpoppler": {"pdfinfo": "", "ldd": "#!/bin/sh\necho 'libpoppler.so.1 => not found'"},
	} {
		t.Setenv("PATH", folderOf(t, programs))
		_, err := Open(Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())}).PDF(t.Context())
		wantAdvice(t, err, words, distro.Install(distro.Poppler))
	}
}

func TestCopiedPopplerRunsByItself(t *testing.T) {
	programs, files, err := hostPoppler(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	err = hostLayer(programs, files)(func(_ place, h *tar.Header, content io.Reader) error {
		file := filepath.Join(root, h.Name)
		data, err := io.ReadAll(content)
		switch err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700)); h.Typeflag {
		case tar.TypeSymlink:
			return errors.Join(err, os.Symlink(h.Linkname, file))
		case tar.TypeReg:
			return errors.Join(err, writeProgram(file, data))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	// A page with one large letter, in a font that is not embedded.
	const page = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n" +
		"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 50 50]/Contents 4 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n" +
		"4 0 obj<</Length 23>>stream\nBT /F 50 Tf (H) Tj ET  \nendstream endobj\ntrailer<</Root 1 0 R>>\n"
	draw := exec.CommandContext(t.Context(), "bwrap", "--unshare-user", "--ro-bind", root, "/", "/bin/pdftoppm", "-gray", "-")
	var said bytes.Buffer
	draw.Stdin, draw.Stderr = strings.NewReader(page), &said
	if pixels, err := draw.Output(); err != nil || bytes.Count(pixels, []byte{0}) < 100 {
		t.Errorf("the letter was not drawn: %v: %s", err, &said)
	}
}
