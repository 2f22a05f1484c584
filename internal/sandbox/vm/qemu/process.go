//go:build linux && amd64

package qemu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/text"
)

// A process is QEMU in its jail.
type process struct {
	pid   int
	stdio []seal.FileID
	kill  func() error // returns once QEMU is gone; it may be repeated

	done chan struct{} // closed once it has exited
	err  error         // why, if not cleanly; read after done
}

// startProcess runs argv in a jail, which dies with this process.
func startProcess(jail, argv []string, files []*os.File) (*process, error) {
	lifeline, held, err1 := os.Pipe()
	log, logger, err2 := os.Pipe()
	info, informer, err3 := os.Pipe()
	defer closeAll(lifeline, logger, info, informer)
	stdin, err4 := proc.FileID(lifeline.Stat())
	stderr, err5 := proc.FileID(logger.Stat())

	// Bubblewrap's parent-death signal is armed only once the jail is built.
	// Until then, a shell in its process group waits for our end of a pipe to close.
	guard := exec.Command("/bin/sh", "-c", "read _; kill -9 0")
	guard.Stdin, guard.Env, guard.SysProcAttr = lifeline, []string{}, &syscall.SysProcAttr{Setpgid: true}
	err := cmp.Or(err1, err2, err3, err4, err5)
	if err == nil {
		err = proc.StartWithoutInherited(guard)
	}
	if err != nil {
		closeAll(held, log)
		return nil, fmt.Errorf("starting QEMU: %w", err)
	}

	cmd := exec.Command(jail[0], slices.Concat(jail[1:], []string{"--info-fd", fmt.Sprint(3 + len(files)), "--"}, argv)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = lifeline, logger, logger
	cmd.Env, cmd.ExtraFiles = []string{}, append(slices.Clip(files), informer)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}

	p := &process{stdio: []seal.FileID{stdin, stderr}, done: make(chan struct{})}
	started := make(chan struct{})
	go func() {
		// The parent-death signal fires when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		p.err = proc.StartWithoutInherited(cmd)
		closeAll(logger, informer)
		close(started)
		if p.err == nil {
			p.err = await(cmd, log)
		}
		closeAll(held, log)
		_ = guard.Wait() // it kills itself
	}()
	<-started

	var child struct {
		PID int `json:"child-pid"`
	}
	if err := json.NewDecoder(info).Decode(&child); err != nil {
		<-p.done
		return nil, fmt.Errorf("the jail did not start (see cordon doctor): %w", cmp.Or(p.err, err))
	}
	qemu, _ := os.FindProcess(child.PID) // which cannot fail on Unix
	p.pid = child.PID
	p.kill = sync.OnceValue(func() error {
		if err := qemu.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("killing QEMU: %w", err)
		}
		<-p.done // bubblewrap reaps it, and then exits
		return qemu.Release()
	})
	return p, nil
}

// await waits for the jail to end, and puts the start of its log into any error.
func await(cmd *exec.Cmd, log io.Reader) error {
	said, _ := io.ReadAll(io.LimitReader(log, 2000))
	_, _ = io.Copy(io.Discard, log)
	err := cmd.Wait()
	if words := strings.Join(strings.Fields(string(said)), " "); err != nil && words != "" {
		return fmt.Errorf("%s (%w)", text.Escape(words), err)
	}
	return err
}
