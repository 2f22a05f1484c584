//go:build linux && amd64

package qemu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

// generous is a deadline that only a hang can miss.
const generous = 3 * time.Minute

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		check(tb, err)
		return value
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func mentions(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			tb.Fatalf("got %v, want an error with %q", err, w)
		}
	}
}

func bounded(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), generous)
	tb.Cleanup(cancel)
	return ctx
}

func hardware(tb testing.TB, stream bool) machine.Hardware {
	hw := smallest(vmtest.Boot(tb))
	hw.Stream = stream
	return hw
}

// planned returns a plan whose template is in the cache that all tests share.
func planned(tb testing.TB, stream bool) *plan {
	tb.Helper()
	p := must(New(Config{Cache: store.OpenCache(testbin.Cache(tb))}).Plan(bounded(tb), hardware(tb, stream)))(tb)
	tb.Cleanup(func() { check(tb, p.Close()) })
	return p.(*plan)
}

// drafted returns a plan for cold boots under emulation.
func drafted(tb testing.TB) *plan {
	return must(New(Config{}).draft(hardware(tb, true)))(tb)
}

func blankFile(tb testing.TB, path string) machine.File {
	f := must(os.Create(path))(tb)
	tb.Cleanup(func() { f.Close() })
	check(tb, f.Truncate(16*mebibyte))
	return machine.File{File: f, Digest: digest.Of([]byte(filepath.Base(path)))}
}

func blankDisks(tb testing.TB, p *plan) []machine.Disk {
	disks, dir := p.hardware.Slots(), tb.TempDir()
	for i, d := range disks {
		disks[i].File = blankFile(tb, filepath.Join(dir, d.Name))
	}
	return disks
}

// jobDisks returns disks on which the agent runs a shell script.
func jobDisks(tb testing.TB, p *plan, script string) []machine.Disk {
	disks := blankDisks(tb, p)
	job := wire.Job{
		Time: time.Now(), Stream: p.hardware.Stream, OutSize: 16 * mebibyte, Dir: "/",
		Command: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/bin:/sbin:/usr/bin:/usr/sbin"},
	}
	must(disks[0].Write(must(job.Encode())(tb)))(tb)
	disks[1].File = vmtest.Base(tb).File
	check(tb, disks[3].Truncate(0))
	check(tb, disk.FormatScratch(disks[3].File.File, 256*mebibyte))
	return disks
}

func created(tb testing.TB, p *plan, disks []machine.Disk) *vm {
	tb.Helper()
	m := must(p.Create(bounded(tb), "", disks))(tb)
	tb.Cleanup(func() { check(tb, m.Destroy()) })
	return m.(*vm)
}

func started(tb testing.TB, p *plan, disks []machine.Disk) *vm {
	tb.Helper()
	m := created(tb, p, disks)
	stream := must(m.Start(bounded(tb), must(m.Measure(bounded(tb)))(tb)))(tb)
	if (stream != nil) != p.hardware.Stream {
		tb.Fatalf("the stream is %v", stream)
	}
	return m
}

// alive reports whether a process exists and is no zombie.
func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/status"))
	return err == nil && !strings.Contains(string(status), "State:\tZ")
}
