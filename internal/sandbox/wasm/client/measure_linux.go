package client

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"example.com/cordon/internal/seal"
)

// attributes ties the child to our life, and parts it from our terminal.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
}

// measure completes the plan from the host's side, and the evidence from /proc.
func (p *process) measure(plan *seal.ExecutorPlan, found *seal.ExecutorEvidence) error {
	for i, pipe := range p.pipes {
		info, err := pipe.Stat()
		if err != nil {
			return err
		}
		plan.Pipes[i] = fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino)
	}
	dir := "/proc/" + strconv.Itoa(found.PID)
	var errs [7]error
	var host seal.Thread
	if host, errs[0] = readThread("/proc/self"); host.Seccomp != 0 {
		plan.HostFilters = host.Filters
	}
	plan.Exe, errs[1] = fileID(p.cmd.Path)
	found.Exe, errs[2] = fileID(dir + "/exe")
	found.Descriptors, errs[3] = readDescriptors(dir)
	found.Threads, errs[4] = readThreads(dir)
	found.Limits, errs[5] = readLimits(dir)
	var environment []byte
	environment, errs[6] = os.ReadFile(dir + "/environ")
	found.Environment = len(environment)
	return errors.Join(errs[:]...)
}

func fileID(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Dev, stat.Ino), nil
}

func readDescriptors(dir string) (map[int]string, error) {
	entries, err := os.ReadDir(dir + "/fd")
	if err != nil {
		return nil, err
	}
	found := make(map[int]string)
	for _, e := range entries {
		fd, err := strconv.Atoi(e.Name())
		if err != nil {
			return nil, err
		}
		if found[fd], err = os.Readlink(dir + "/fd/" + e.Name()); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func readThreads(dir string) ([]seal.Thread, error) {
	entries, err := os.ReadDir(dir + "/task")
	if err != nil {
		return nil, err
	}
	threads := make([]seal.Thread, len(entries))
	for i, e := range entries {
		if threads[i], err = readThread(dir + "/task/" + e.Name()); err != nil {
			return nil, err
		}
	}
	return threads, nil
}

func readThread(dir string) (seal.Thread, error) {
	t := table{path: dir + "/status"}
	t.read()
	thread := seal.Thread{
		Seccomp:    int(t.number("Seccomp:", 0, 10)),
		Filters:    -1,
		NoNewPrivs: t.number("NoNewPrivs:", 0, 10) == 1,
	}
	for _, set := range []string{"CapEff:", "CapPrm:", "CapInh:", "CapAmb:"} {
		thread.Capabilities |= t.number(set, 0, 16)
	}
	if strings.Contains(t.text, "\nSeccomp_filters:") { // since Linux 5.9
		thread.Filters = int(t.number("Seccomp_filters:", 0, 10))
	}
	return thread, t.err
}

func readLimits(dir string) (seal.Limits, error) {
	t := table{path: dir + "/limits"}
	t.read()
	const hard = 1
	limits := seal.Limits{
		Data:     t.number("Max data size", hard, 10),
		FileSize: t.number("Max file size", hard, 10),
		Files:    t.number("Max open files", hard, 10),
		Core:     t.number("Max core file size", hard, 10),
	}
	return limits, t.err
}

// A table is a file of /proc with labelled rows. It keeps its first error.
type table struct {
	path, text string
	err        error
}

func (t *table) read() {
	data, err := os.ReadFile(t.path)
	t.text, t.err = string(data), err
}

func (t *table) number(label string, column, base int) uint64 {
	_, rest, _ := strings.Cut(t.text, "\n"+label)
	row, _, _ := strings.Cut(rest, "\n")
	if fields := strings.Fields(row); column < len(fields) {
		if n, err := strconv.ParseUint(fields[column], base, 64); err == nil {
			return n
		}
	}
	if t.err == nil {
		t.err = fmt.Errorf("%s has no number for %q", t.path, label)
	}
	return 0
}
