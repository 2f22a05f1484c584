package efi_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/efi"
	"example.com/cordon/internal/sandbox/vm/machine"
)

func create(tb testing.TB) *os.File {
	tb.Helper()
	f, err := os.Create(filepath.Join(tb.TempDir(), "file"))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { f.Close() })
	return f
}

func randomFile(t *testing.T, size int) machine.File {
	t.Helper()
	f, content := create(t), make([]byte, size)
	rand.Read(content)
	if _, err := f.Write(content); err != nil {
		t.Fatal(err)
	}
	return machine.File{File: f, Digest: digest.Of(content)}
}

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("install gdisk, dosfstools and mtools: %v", err)
	}
	return exec.Command(program, args...)
}

func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	out, err := command(t, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%.2000s", program, err, out)
	}
	return out
}

// checkVolume allows one fault: go-diskfs names the root by its cluster in "..",
// where FAT32 has 0. No path on the boot disk goes through "..".
func checkVolume(t *testing.T, path string) {
	t.Helper()
	said, _ := command(t, "fsck.fat", "-n", path).CombinedOutput()
	sound := regexp.MustCompile(`^fsck.fat .*\n(/\w+\n  Invalid '\.\.' entry .*\n)*(Free cluster summary uninitialized .*\n)?(\nLeaving filesystem unchanged.\n)?.*: 10 files, .* clusters\n$`)
	if !sound.Match(said) {
		t.Errorf("%s", said)
	}
}

func TestOtherProgramsReadTheDisk(t *testing.T) {
	for ending, c := range map[string]struct {
		stream bool
		kernel int
	}{"=stream\n": {true, 1}, "=sealed\n": {false, 35<<20 - 1}} {
		boot := machine.Boot{Loader: randomFile(t, 512), Kernel: randomFile(t, c.kernel), Initramfs: randomFile(t, 70_001)}
		disk := create(t)
		if err := efi.Write(disk, boot, c.stream); err != nil {
			t.Fatal(err)
		}
		if table := string(output(t, "sgdisk", "--verify", "--print", disk.Name())); !strings.Contains(table, "No problems found") || !strings.Contains(table, "EF00") {
			t.Error(table)
		}
		volume := create(t)
		if _, err := io.Copy(volume, io.NewSectionReader(disk, 1<<20, 1<<30)); err != nil {
			t.Fatal(err)
		}
		checkVolume(t, volume.Name())
		read := func(path string) []byte { return output(t, "mtype", "-i", volume.Name(), "::"+path) }
		for path, want := range map[string]machine.File{"EFI/BOOT/BOOTX64.EFI": boot.Loader, "vmlinuz": boot.Kernel, "initrd": boot.Initramfs} {
			if digest.Of(read(path)) != want.Digest {
				t.Errorf("%s has changed", path)
			}
		}
		if entry := read("loader/entries/cordon.conf"); !bytes.HasSuffix(entry, []byte(ending)) {
			t.Errorf("the entry is %q", entry)
		}
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	good, changed := randomFile(t, 100), randomFile(t, 100)
	changed.Digest = good.Digest
	for what, boot := range map[string]machine.Boot{
		"boot loader": {Loader: changed, Kernel: good, Initramfs: good},
		"kernel":      {Loader: good, Kernel: changed, Initramfs: good},
		"initramfs":   {Loader: good, Kernel: good, Initramfs: changed},
	} {
		if err := efi.Write(create(t), boot, false); fault.CauseOf(err) != fault.Seal || !strings.Contains(err.Error(), what) {
			t.Errorf("a changed %s: %v", what, err)
		}
	}
	huge := machine.File{File: create(t)}
	if err := huge.Truncate(1 << 30); err != nil {
		t.Fatal(err)
	}
	for words, loader := range map[string]machine.File{"there is none": {}, "at most 240 MiB": huge} {
		if err := efi.Write(create(t), machine.Boot{Loader: loader, Kernel: good, Initramfs: good}, false); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
