package agent

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const workDir = "/work"

// A workingCopy is an overlay, or one folder of it. A layer that lacks the folder is nil.
type workingCopy struct {
	now     *os.Root // as the command sees it
	before  *os.Root // on the input disk
	written *os.Root // on the scratch disk
}

// mountWork shows the input disk's working copy as who's own, without copying it.
func mountWork(hidden string, who account) (*workingCopy, error) {
	before, written, spare := hidden+inputDir+workDir, hidden+scratchDir+"/changes", hidden+scratchDir+"/changing"
	err := errors.Join(mkdirs(0o755, written, spare), os.Chown(written, int(who.uid), int(who.gid)))
	if err != nil {
		return nil, err
	}
	lower := before
	if who.uid != 0 || who.gid != 0 {
		if err := mountAs(who, before, workDir); err != nil {
			return nil, err
		}
		lower = workDir
	}
	// Without metacopy, whatever changes is whole in the upper layer.
	err = mountAll(mount{"overlay", workDir, "overlay", unix.MS_NOATIME,
		"redirect_dir=on,metacopy=off,lowerdir=" + lower + ",upperdir=" + written + ",workdir=" + spare})
	open := func(dir string) *os.Root {
		root, failed := os.OpenRoot(dir)
		err = errors.Join(err, failed)
		return root
	}
	w := &workingCopy{open(workDir), open(before), open(written)}
	return w, err
}

// mountAs binds a folder of root's so that it seems to be who's.
func mountAs(who account, from, to string) error {
	// The mapping is that of a user namespace, which takes a process to make.
	// Being traced, this one stops before its first instruction.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"cordon-guest"}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Ptrace: true,
		UidMappings: []syscall.SysProcIDMap{{HostID: int(who.uid), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: int(who.gid), Size: 1}},
	}})
	if err != nil {
		return wrap("make", "a user namespace", err)
	}
	namespace, err := os.Open("/proc/" + strconv.Itoa(pid) + "/ns/user")
	_ = unix.Kill(pid, unix.SIGKILL) // it is reaped with the command
	if err != nil {
		return err
	}
	defer namespace.Close()
	tree, err := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return wrap("bind", to, err)
	}
	defer unix.Close(tree)
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())})
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, to, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	return wrap("map the owner of", to, err)
}
