//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// kill-executor kills the busy executor of the command in the background.
	define("kill-executor", func(ts *testscript.TestScript, _ []string) {
		ts.Check(killBusyChild(ts.BackgroundCmds()[0].Process.Pid))
	})

	// stop-with signals the command in the background, and requires its executors to end.
	define("stop-with INT|KILL", func(ts *testscript.TestScript, args []string) {
		process := ts.BackgroundCmds()[0].Process
		executors := children(process.Pid)
		if len(executors) == 0 {
			ts.Fatalf("it has no executor")
		}
		ts.Check(process.Signal(map[string]syscall.Signal{"INT": syscall.SIGINT, "KILL": syscall.SIGKILL}[args[0]]))
		if !eventually(func() bool { return !slices.ContainsFunc(executors, running) }) {
			ts.Fatalf("one of the executors %v is still running", executors)
		}
	})
}

// stat returns the fields of /proc/PID/stat from the state on, or none if the process is gone.
func stat(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, fields, _ := strings.Cut(string(data), ") ")
	return strings.Fields(fields)
}

func running(pid int) bool {
	fields := stat(pid)
	return len(fields) > 0 && fields[0] != "Z"
}

func userTicks(pid int) (ticks int) {
	if fields := stat(pid); len(fields) > 11 {
		ticks, _ = strconv.Atoi(fields[11])
	}
	return ticks
}

func children(parent int) (pids []int) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range all {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if fields := stat(pid); len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// killBusyChild kills the first child of parent to use another 100 ms of CPU.
func killBusyChild(parent int) (err error) {
	before := map[int]int{}
	for _, pid := range children(parent) {
		before[pid] = userTicks(pid)
	}
	err = fmt.Errorf("no child of %d is busy", parent)
	eventually(func() bool {
		for pid, ticks := range before {
			if userTicks(pid) >= ticks+10 {
				err = syscall.Kill(pid, syscall.SIGKILL)
				return true
			}
		}
		return !running(parent)
	})
	return err
}
