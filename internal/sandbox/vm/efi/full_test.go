//go:build full && linux && amd64

package efi_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
)

func sh(script string) []string { return []string{"sh", "-c", script} }

// twins returns the data disks /in/a and /in/b, which differ only well past their start.
func twins(t *testing.T) (mounts []vm.Mount) {
	t.Helper()
	home, tree := t.TempDir(), t.TempDir()
	for _, name := range []string{"a", "b"} {
		if err := os.WriteFile(filepath.Join(tree, "f"), []byte(strings.Repeat("\n", 1<<20)+name), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := disk.PackData(t.Context(), home, name, files.Filter{}, files.Made(tree)); err != nil {
			t.Fatal(err)
		}
		data, err := disk.OpenData(home, name)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { data.Close() })
		mounts = append(mounts, vm.Mount{At: "/in/" + name, File: data.File})
	}
	return mounts
}

// wantNow allows for an emulated clock's drift, which is far less than a time zone.
func wantNow(t *testing.T, out string, earliest time.Time) {
	t.Helper()
	var clock int64
	said, _ := os.ReadFile(filepath.Join(out, "clock"))
	if _, err := fmt.Sscan(string(said), &clock); err != nil || clock < earliest.Unix()-60 || clock > time.Now().Unix()+60 {
		t.Errorf("the guest's clock says %v (%v), in a run begun at %v", time.Unix(clock, 0), err, earliest)
	}
}

func wantCrash(t *testing.T, stdout string, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if stdout != "" || fault.CauseOf(err) != fault.Crash || !strings.Contains(fmt.Sprint(err), w) {
			t.Errorf("got %q and %v, want a crash with %q", stdout, err, w)
		}
	}
}

func TestFullFirmwareMissingDiskIsRefused(t *testing.T) {
	t.Parallel()
	_, stdout, err := (&rig{t: t, luns: map[int]int{3: -1}}).run(vm.Job{Command: sh("echo ran")})
	wantCrash(t, stdout, err, "the in disk should be at SCSI LUN 3: there is no disk there")
}

func TestFullFirmwareRunsAJob(t *testing.T) {
	t.Parallel()
	out, before := t.TempDir(), time.Now()
	result, stdout, err := (&rig{t: t}).run(vm.Job{
		Inputs: []disk.Source{{At: "in/note", Data: []byte("private")}}, Data: twins(t), OutDir: out,
		Command: sh(`
			date +%s >/out/clock; cp /in/note /out/
			echo $(cat /in/a/f /in/b/f) / $(cat /sys/bus/scsi/devices/*/block/*/ro) / $(ls /sys/class/net) $(grep -c sock /proc/modules)
			mount -o remount,rw /in || echo kept
			exit 7`),
	})
	if want := "a b / 1 1 1 1 0 0 1 1 / lo 0\nkept\n"; err != nil || result.Exit != 7 || stdout != want {
		t.Fatalf("got exit %d, %q and %v, want %q", result.Exit, stdout, err, want)
	}
	if note, err := os.ReadFile(filepath.Join(out, "note")); string(note) != "private" {
		t.Errorf("the output is %q (%v)", note, err)
	}
	wantNow(t, out, before)
}

func TestFullFirmwareServesOnlyTheHostsStream(t *testing.T) {
	t.Parallel()
	r, out, before, data := &rig{t: t, stream: true}, t.TempDir(), time.Now(), make([]byte, 2<<20)
	rand.Read(data)
	result, stdout, err := r.run(vm.Job{Stdin: bytes.NewReader(data), OutDir: out, Command: sh("date +%s >/out/clock; cat; exit 3")})
	if err != nil || result.Exit != 3 || stdout != string(data) {
		t.Fatalf("got exit %d, %d bytes and %v", result.Exit, len(stdout), err)
	}
	wantNow(t, out, before)
	if r.vsock.running.Wait(); !r.vsock.strangerDropped || !r.vsock.secondRefused {
		t.Errorf("another machine was dropped: %v; a second connection was refused: %v", r.vsock.strangerDropped, r.vsock.secondRefused)
	}
}

func TestFullFirmwareWrongDisksAreRefused(t *testing.T) {
	t.Parallel()
	_, stdout, err := (&rig{t: t, luns: map[int]int{2: 4, 4: 2, 6: 7, 7: 6}}).run(vm.Job{Data: twins(t), Command: sh("echo ran")})
	wantCrash(t, stdout, err, "LUN 2: another disk", "LUN 4: another disk", "LUN 6: another disk", "LUN 7: another disk")
}

func TestFullFirmwareWrongJobDiskIsRefused(t *testing.T) {
	t.Parallel()
	_, stdout, err := (&rig{t: t, stream: true, luns: map[int]int{1: 5, 5: 1}}).run(vm.Job{Command: sh("echo ran")})
	wantCrash(t, stdout, err, "the job disk should be at SCSI LUN 1")
}

func TestFullFirmwareRunsNoJobTwice(t *testing.T) {
	t.Parallel()
	r := &rig{t: t}
	// stty waits until the port has sent everything.
	_, stdout, err := r.run(vm.Job{Command: sh("mknod /dev/com c 4 64; { echo the job ran >&0; stty sane; } <>/dev/com; echo c >/proc/sysrq-trigger")})
	wantCrash(t, stdout, err, "stopped before")
	if said := r.serial(); strings.Count(said, "BdsDxe: starting") != 2 || strings.Count(said, "the job ran") != 1 {
		t.Errorf("want two boots and one run:\n%q", said)
	}
}
