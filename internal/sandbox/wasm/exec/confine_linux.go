package exec

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// confine limits every thread to computing and to using its three pipes. It
// needs no privilege and no namespace. It returns the Landlock ABI, or 0.
func confine(data uint64) (int, error) {
	if err := closeInherited(); err != nil {
		return 0, fmt.Errorf("closing descriptors: %w", err)
	}
	time.AfterFunc(time.Hour, func() {}).Stop() // the runtime opens its timer's descriptors on first use
	for resource, limit := range map[int]uint64{
		unix.RLIMIT_DATA: data, unix.RLIMIT_FSIZE: data, unix.RLIMIT_NOFILE: wire.MaxFiles, unix.RLIMIT_CORE: 0,
	} {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			return 0, fmt.Errorf("setting resource limit %d to %d (see ulimit -H -a): %w", resource, limit, err)
		}
	}
	if err := dropCapabilities(); err != nil {
		return 0, fmt.Errorf("dropping capabilities: %w", err)
	}
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		abi = 0 // seccomp denies files by itself
	} else if err := landlock.V6.BestEffort().Restrict(); err != nil {
		return 0, err
	}
	return min(abi, 6), seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: policy()})
}

// closeInherited closes what was inherited from the host by accident. Those are
// the descriptors without close-on-exec: Go's runtime sets it on all of its own.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}

func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, none [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil || held == none {
		return err
	}
	if _, _, errno := psx.Syscall3(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none[0])), 0); errno != 0 {
		return errno
	}
	return nil
}

// conceal stops core dumps even where a handler ignores RLIMIT_CORE. It hides
// /proc/PID from the host too, so it has to wait until the host has looked.
func conceal() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// policy is the allowlist of system calls. Any other fails with EPERM, rather
// than killing, because libc probes for files that it can do without.
func policy() seccomp.Policy {
	when := func(name string, arg uint32, op seccomp.Operation, value uint64) seccomp.NameWithConditions {
		return seccomp.NameWithConditions{Name: name, Conditions: seccomp.ArgumentConditions{{Argument: arg, Operation: op, Value: value}}}
	}
	return seccomp.Policy{DefaultAction: seccomp.ActionErrno, Syscalls: []seccomp.SyscallGroup{{
		Action: seccomp.ActionAllow,
		Names: []string{
			"read", "write", "close", "futex", "epoll_pwait",
			"munmap", "mprotect", "mremap", "madvise", "brk", "membarrier",
			"memfd_create", "ftruncate", "lseek", // Wasmtime's copy-on-write image of a memory
			"nanosleep", "clock_nanosleep", "clock_gettime", "gettimeofday", "restart_syscall", "getrandom",
			"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
			"getpid", "gettid", "sched_yield", "sched_getaffinity", "set_robust_list", "rseq", "exit", "exit_group",
		},
		NamesWithCondtions: []seccomp.NameWithConditions{
			when("mmap", 3, seccomp.BitsNotSet, unix.MAP_SHARED|unix.MAP_GROWSDOWN), // neither counts as data
			when("clone", 0, seccomp.BitsSet, unix.CLONE_THREAD),
			when("tgkill", 0, seccomp.Equal, uint64(os.Getpid())),
			when("fcntl", 1, seccomp.Equal, unix.F_ADD_SEALS),
			when("prctl", 0, seccomp.Equal, unix.PR_SET_DUMPABLE),
		},
	}, {
		// A filter cannot read clone3's flags. On ENOSYS, libc uses clone.
		Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS),
		Names:  []string{"clone3"},
	}}}
}
