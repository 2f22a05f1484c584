package proc

import (
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// StartWithoutInherited starts cmd with only the descriptors that it lists. Go
// would pass on any other that lacks close-on-exec, and that flag belongs to the
// program that embeds us. A nil in ExtraFiles closes a descriptor in the child
// alone. It misses one that is opened between the listing and the fork, which a seal then refuses.
func StartWithoutInherited(cmd *exec.Cmd) error {
	open, err := os.ReadDir(Self.Path("fd"))
	if err != nil {
		return err
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			for 3+len(cmd.ExtraFiles) <= fd {
				cmd.ExtraFiles = append(cmd.ExtraFiles, nil)
			}
		}
	}
	return cmd.Start()
}
