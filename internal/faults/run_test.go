//go:build full && linux && amd64

package faults

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A run is one traced command, and what came of it.
type run struct {
	world
	family family
	pid    int
	stages []string // that it came to
	struck bool
	full   string // the disk that is full

	status         syscall.WaitStatus
	stdout, stderr string
}

// succeeded reports whether Cordon told its caller that all was done.
func (r *run) succeeded() bool { return r.status.Exited() && r.status.ExitStatus() == 0 }

// diskOf takes each thing at the top of the world to have a disk of its own.
func (w world) diskOf(path string) string {
	inside, _ := filepath.Rel(w.dir, path)
	top, _, _ := strings.Cut(inside, "/")
	return top
}

// suffer runs Cordon with a fault at a stage, if it gets there, and requires that no process outlives it.
func (w world) suffer(args []string, f *fault, at string) *run {
	r := &run{world: w, family: newFamily()}
	attr := &syscall.ProcAttr{Dir: w.dir, Env: w.env()}
	for _, path := range []string{os.DevNull, w.path("stdout"), w.path("stderr")} {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		w.check(err)
		defer file.Close()
		attr.Files = append(attr.Files, file.Fd())
	}
	hung := time.AfterFunc(patience, func() { r.family.kill("") })
	names := namer{w.dir, map[string]int{}, map[string]bool{}}
	var err error
	r.status, err = trace(append([]string{w.program()}, args...), attr, func(pid int) error {
		r.pid = pid
		return r.family.found(pid)
	}, func(c call) syscall.Errno {
		if c.needsSpace() && w.diskOf(c.target) == r.full {
			return syscall.ENOSPC
		}
		if stage := names.stage(c); stage != "" {
			if r.stages = append(r.stages, stage); stage == at {
				return f.strike(r, c)
			}
		}
		return 0
	})
	r.stdout, r.stderr = w.read("stdout"), w.read("stderr")
	if !hung.Stop() {
		w.Fatalf("Cordon hung:\n%s", r.stderr)
	}
	if !eventually(func() bool { return len(r.family.living("")) == 0 }) {
		w.Errorf("these outlived Cordon: %v", r.family.living(""))
		r.family.kill("")
	}
	w.check(err)
	return r
}
