//go:build linux && amd64

package qemu

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/seal"
)

// inspect reads what the host's kernel says of a process.
func inspect(pid int, cold bool) (found seal.QEMUEvidence, err error) {
	dir := proc.Of(pid)
	var errs [9]error
	found.PID = pid
	found.Exe, errs[0] = exeIdentity(dir.Path("exe"))
	found.Argv, errs[1] = dir.List("cmdline")
	found.Environment, errs[2] = dir.List("environ")
	found.Namespaces, errs[3] = dir.Namespaces()
	found.Threads, errs[4] = dir.Threads()
	found.Descriptors, errs[5] = dir.Descriptors()
	found.Mounts, errs[6] = dir.Mounts()
	if cold {
		found.Kernel, errs[7] = digest.File(dir.Path("root" + kernelPath))
		found.Agent, errs[8] = digest.File(dir.Path("root" + agentPath))
	}
	return found, errors.Join(errs[:]...)
}

// exeIdentity changes whenever the file at path is replaced or written to.
func exeIdentity(path string) (string, error) {
	info, err := os.Stat(path)
	id, err := proc.FileID(info, err)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(id, info.Size(), info.Sys().(*syscall.Stat_t).Ctim), nil
}
