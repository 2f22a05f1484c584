//go:build full && linux && amd64

package faults

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// patience is longer than even a loaded machine needs for anything here.
const patience = 3 * time.Minute

// A family is a process and all that descend from it, orphans too. They are known
// by the value of a limit that children inherit, and that Linux does not enforce.
type family uint64

var families atomic.Uint64

func newFamily() family { return family(uint64(os.Getpid())<<32 | families.Add(1)) }

func (f family) found(pid int) error {
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(f), Max: uint64(f)}, nil)
}

// name returns the command of a living member, or else "".
func (f family) name(pid int) string {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil || limit.Max != uint64(f) {
		return ""
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), "(")
	name, state, _ := strings.Cut(rest, ") ")
	if strings.HasPrefix(state, "Z") {
		return ""
	}
	return name
}

// living returns the members whose command starts so.
func (f family) living(command string) map[int]string {
	members := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if name := f.name(pid); name != "" && strings.HasPrefix(name, command) {
				members[pid] = name
			}
		}
	}
	return members
}

// kill sends SIGKILL to the members whose command starts so, and reports whether there were any.
func (f family) kill(command string) (killed bool) {
	for pid := range f.living(command) {
		process, _ := os.FindProcess(pid) // a handle first, in case the number is used again
		if f.name(pid) != "" && process.Kill() == nil {
			killed = true
			eventually(func() bool { return f.name(pid) == "" })
		}
		_ = process.Release()
	}
	return killed
}

func eventually(holds func() bool) bool {
	for end := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
