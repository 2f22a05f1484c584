package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// This file gives a command what it would have in a container on an ordinary
// host. Left alone, the kernel scales its limits to the machine's small memory.

// tune sets the kernel's parameters, where this kernel has them.
func tune() error {
	for name, value := range map[string]string{
		"fs/epoll/max_user_watches":           "1048576",
		"fs/file-max":                         "9223372036854775807",
		"fs/inotify/max_user_instances":       "8192",
		"fs/inotify/max_user_watches":         "1048576",
		"kernel/pid_max":                      "4194304",
		"kernel/threads-max":                  "131072",
		"net/ipv4/ip_unprivileged_port_start": "0",
		"net/ipv4/ping_group_range":           "0 2147483647",
		"vm/max_map_count":                    "1048576",
	} {
		// A small kernel may lack one, or allow less.
		err := os.WriteFile(staged+"/proc/sys/"+name, []byte(value), 0)
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return nil
}

func raiseLimits() error {
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 20}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
		unix.Setrlimit(unix.RLIMIT_SIGPENDING, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 16}),
	)
}

// addOptional adds the file systems and the device that a kernel may lack.
func addOptional() error {
	for _, m := range []mount{
		{at: "/sys/fs/cgroup", kind: "cgroup2", flags: inert},
		{at: staged + "/dev/mqueue", kind: "mqueue", flags: inert},
	} {
		// Without cgroups, sysfs has no folder for them and permits none.
		if err := mountNew(m); err != nil && !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.EPERM) {
			return err
		}
	}
	var fuse unix.Stat_t
	err := unix.Stat("/dev/fuse", &fuse)
	if err == nil {
		err = unix.Mknod(staged+"/dev/fuse", unix.S_IFCHR|0o666, int(fuse.Rdev))
	} else if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return wrap("add", "/dev/fuse", err)
}
