package agent

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// Where the initramfs has the disks, and the root that is made of them.
const (
	lowerDir   = "/image"
	scratchDir = "/scratch"
	inputDir   = "/input"
	rootDir    = "/root"
)

// enterRoot builds the command's file system, and makes it the agent's too.
// It returns a path by which the agent can still reach the initramfs.
func enterRoot(job *wire.Job, disks map[string]string) (hidden string, err error) {
	readOnly := func(disk, at string) mount { return mount{disks[disk], at, "ext4", unix.MS_RDONLY, ""} }
	bind := func(from, to string) mount { return mount{source: from, at: rootDir + to, flags: unix.MS_BIND} }
	move := func(from, to string) mount { return mount{source: from, at: rootDir + to, flags: unix.MS_MOVE} }

	options := "noinit_itable,no_prefetch_block_bitmaps"
	if !job.Lasting {
		options += ",nobarrier" // nothing on the scratch disk outlives the machine
	}
	err = mountAll(
		readOnly(wire.RootDisk, lowerDir),
		mount{disks[wire.ScratchDisk], scratchDir, "ext4", unix.MS_NOATIME, options})
	if err != nil {
		return "", err
	}
	if job.Lasting {
		_ = os.Remove(scratchDir + reserve) // absent the first time
	}
	if err := mkdirs(0o755, scratchDir+"/upper", scratchDir+"/work", scratchDir+"/out"); err != nil {
		return "", err
	}
	// With an index, a hard link could change without a trace in the upper folder.
	mounts := []mount{
		{"overlay", rootDir, "overlay", unix.MS_NOATIME,
			"redirect_dir=on,index=off,lowerdir=" + skeleton + ":" + lowerDir + ",upperdir=" + scratchDir + "/upper,workdir=" + scratchDir + "/work"},
		move(staged+"/proc", "/proc"), move("/sys", "/sys"), move(staged+"/dev", "/dev"),
		bind(scratchDir+"/out", "/out"),
	}
	if job.Work {
		if err := mkdirs(0o755, skeleton+workDir); err != nil {
			return "", err
		}
	}
	if job.Inputs || job.Work {
		mounts = append(mounts, readOnly(wire.InDisk, inputDir), bind(inputDir+"/in", "/in"), bind(inputDir+"/task", "/task"))
	} else {
		mounts = append(mounts, bind(staged+"/empty", "/in"), bind(staged+"/empty", "/task"))
	}
	for i, name := range job.Data {
		mounts = append(mounts, readOnly(wire.DataDisk+strconv.Itoa(i), rootDir+"/in/"+name))
	}
	if err := mountAll(mounts...); err != nil {
		return "", err
	}
	for _, name := range job.Data {
		if err := hideLostAndFound(rootDir + "/in/" + name); err != nil {
			return "", err
		}
	}
	initramfs, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", wrap("open", "/", err)
	}
	// Moving the root, and not only entering it, lets the command use namespaces.
	return "/proc/self/fd/" + strconv.Itoa(initramfs), errors.Join(os.Chdir(rootDir), mountAll(mount{source: ".", at: "/", flags: unix.MS_MOVE}), unix.Chroot("."))
}

// hideLostAndFound covers a data disk with a view of it that lacks the folder,
// unless the data has something in it.
func hideLostAndFound(dir string) error {
	if entries, err := os.ReadDir(dir + "/lost+found"); err == nil && len(entries) == 0 {
		const cover = staged + "/cover"
		if _, err := os.Stat(cover); err != nil {
			// To an overlay, this device is the absence of a name.
			err = errors.Join(mountNew(mount{at: cover, kind: "tmpfs", options: "mode=755"}), unix.Mknod(cover+"/lost+found", unix.S_IFCHR, 0))
			if err != nil {
				return err
			}
		}
		// The folder's name may hold what would end an option.
		return errors.Join(os.Chdir(dir), mountAll(mount{"overlay", dir, "overlay", unix.MS_RDONLY, "lowerdir=" + cover + ":."}))
	}
	return nil
}

// diskFull reports whether the scratch disk has next to no room or inodes left.
func diskFull() bool {
	var fs unix.Statfs_t
	return unix.Statfs("/out", &fs) == nil && (fs.Bavail*uint64(fs.Bsize) < 1<<20 || fs.Ffree == 0)
}
