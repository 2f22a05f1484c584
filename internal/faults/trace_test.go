//go:build full && linux && amd64

package faults

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A call is a system call that Cordon is about to make, and that changes a file or concerns a sandbox.
type call struct {
	verb   string
	target string // an absolute path, or for the verbs tell, measure and end, what it is about
}

// needsSpace reports whether a full disk can fail the call.
func (c call) needsSpace() bool { return filepath.IsAbs(c.target) && c.verb != "remove" }

// trace runs a program, and shows each call of its own threads to visit, which
// may return an error for the call to fail with. Its children run untraced.
func trace(argv []string, attr *syscall.ProcAttr, started func(pid int) error, visit func(call) syscall.Errno) (syscall.WaitStatus, error) {
	runtime.LockOSThread() // the tracer is this thread, and so is the parent
	defer runtime.UnlockOSThread()
	attr.Sys = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	pid, err := syscall.ForkExec(argv[0], argv, attr)
	if err != nil {
		return 0, err
	}
	var failure error
	for first := true; ; {
		var status syscall.WaitStatus
		thread, err := syscall.Wait4(-pid, &status, unix.WALL|unix.WNOTHREAD, nil)
		signal := 0
		switch stop := status.StopSignal(); {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil || thread == pid && !status.Stopped():
			return status, errors.Join(err, failure)
		case !status.Stopped():
			continue
		case first:
			first = false
			failure = errors.Join(syscall.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL), started(pid))
		case stop == syscall.SIGTRAP|0x80:
			intercept(thread, visit)
		case stop != syscall.SIGTRAP && stop != syscall.SIGSTOP: // those two announce a new thread
			signal = int(stop)
		}
		_ = syscall.PtraceSyscall(thread, signal) // it may have been killed
	}
}

func intercept(thread int, visit func(call) syscall.Errno) {
	var r syscall.PtraceRegs
	if syscall.PtraceGetRegs(thread, &r) != nil || int64(r.Rax) != -int64(syscall.ENOSYS) { // which marks an entry
		return
	}
	if c := tracee(thread).decode(&r); c.target != "" {
		if errno := visit(c); errno != 0 {
			r.Orig_rax, r.Rax = ^uint64(0), -uint64(errno) // the kernel skips call -1
			_ = syscall.PtraceSetRegs(thread, &r)
		}
	}
}

// A tracee is a thread that is stopped.
type tracee int

var (
	monitorCommand = regexp.MustCompile(`"execute":"([^"]+)"`)
	otherProcess   = regexp.MustCompile(`^/proc/\d+/fd$`)
)

// decode knows the calls that package os makes. One that will change nothing has no target.
func (t tracee) decode(r *syscall.PtraceRegs) call {
	switch r.Orig_rax {
	case unix.SYS_OPENAT:
		path := t.path(r.Rdi, r.Rsi)
		if otherProcess.MatchString(path) {
			return call{"measure", "the sandbox"}
		} else if r.Rdx&unix.O_CREAT != 0 {
			return call{"create", onlyIf(false, path)}
		}
	case unix.SYS_MKDIRAT:
		return call{"create", onlyIf(false, t.path(r.Rdi, r.Rsi))}
	case unix.SYS_SYMLINKAT:
		return call{"create", onlyIf(false, t.path(r.Rsi, r.Rdx))}
	case unix.SYS_LINKAT:
		return call{"link", onlyIf(false, t.path(r.Rdx, r.R10))}
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return call{"rename", t.path(r.Rdx, r.R10)}
	case unix.SYS_UNLINKAT:
		return call{"remove", onlyIf(true, t.path(r.Rdi, r.Rsi))}
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return call{"sync", t.file(r.Rdi)}
	case unix.SYS_PWRITE64:
		return call{"put", t.file(r.Rdi)}
	case unix.SYS_COPY_FILE_RANGE:
		return t.write(r.Rdx, nil)
	case unix.SYS_SENDMSG:
		return t.write(r.Rdi, t.peek(t.pointer(t.pointer(r.Rsi+16)), 64)) // msg_iov[0].iov_base
	case unix.SYS_SENDFILE, unix.SYS_WRITEV, unix.SYS_FALLOCATE:
		return t.write(r.Rdi, nil)
	case unix.SYS_WRITE:
		return t.write(r.Rdi, t.peek(r.Rsi, min(r.Rdx, 64)))
	case unix.SYS_PIDFD_SEND_SIGNAL:
		if syscall.Signal(r.Rsi) == syscall.SIGKILL {
			return call{"end", "the sandbox"}
		}
	}
	return call{}
}

func (t tracee) write(fd uint64, start []byte) call {
	file := t.file(fd)
	kind, _, _ := strings.Cut(file, ":[")
	switch command := monitorCommand.FindSubmatch(start); {
	case filepath.IsAbs(file):
		return call{"write", file}
	case command != nil:
		return call{"tell", string(command[1])}
	case kind == "pipe" || kind == "socket":
		return call{"tell", kind}
	}
	return call{}
}

// onlyIf returns path if it is there or not, as exists says.
func onlyIf(exists bool, path string) string {
	if _, err := os.Lstat(path); exists != (err == nil) {
		return ""
	}
	return path
}

func (t tracee) peek(address, size uint64) []byte {
	data := make([]byte, size)
	n, _ := syscall.PtracePeekData(int(t), uintptr(address), data) // short at the end of a mapping
	return data[:n]
}

func (t tracee) pointer(address uint64) uint64 {
	return binary.LittleEndian.Uint64(append(t.peek(address, 8), make([]byte, 8)...))
}

func (t tracee) file(fd uint64) string {
	link := fmt.Sprintf("/proc/%d/fd/%d", t, int32(fd))
	if int32(fd) == unix.AT_FDCWD {
		link = fmt.Sprintf("/proc/%d/cwd", t)
	}
	target, _ := os.Readlink(link)
	return target
}

func (t tracee) path(dir, address uint64) string {
	name, _, _ := bytes.Cut(t.peek(address, 320), []byte{0})
	if filepath.IsAbs(string(name)) {
		return string(name)
	}
	return filepath.Join(t.file(dir), string(name))
}
