package host

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory returns the machine's memory, or its container's limit if that is less.
func Memory() int64 {
	memory := int64(math.MaxInt64)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		memory = int64(info.Totalram) * int64(info.Unit)
	}
	limit, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // absent, or "max", without a limit
	if n, err := strconv.ParseInt(strings.TrimSpace(string(limit)), 10, 64); err == nil {
		memory = min(memory, n)
	}
	return memory
}

// Descriptors returns how many files this process may have open.
func Descriptors() int64 {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // or the usual limit stands
	return int64(min(limit.Cur, 1<<20))
}
