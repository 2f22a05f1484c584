package client

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/seal"
)

// attributes has the child killed when this process ends, and detaches it from the terminal.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
}

// measure completes the plan from the host's side, and the evidence from /proc.
func (p *process) measure(plan *seal.ExecutorPlan, found *seal.ExecutorEvidence) error {
	for i, pipe := range p.pipes {
		id, err := proc.FileID(pipe.Stat())
		if err != nil {
			return err
		}
		plan.Pipes[i] = fmt.Sprintf("pipe:[%d]", id.Inode)
	}
	dir := proc.Of(found.PID)
	var errs [7]error
	plan.HostFilters, errs[0] = proc.InheritedFilters()
	plan.Exe, errs[1] = fileID(p.cmd.Path)
	found.Exe, errs[2] = fileID(dir.Path("exe"))
	found.Descriptors, errs[3] = dir.Targets()
	found.Threads, errs[4] = dir.Threads()
	found.Limits, errs[5] = dir.Limits()
	var environment []byte
	environment, errs[6] = os.ReadFile(dir.Path("environ"))
	found.Environment = len(environment)
	return errors.Join(errs[:]...)
}

func fileID(path string) (string, error) {
	id, err := proc.FileID(os.Stat(path))
	return fmt.Sprintf("%d:%d", id.Device, id.Inode), err
}
