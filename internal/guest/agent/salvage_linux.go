package agent

import (
	"io/fs"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// roomFor returns a test of whether the disk that holds dir would have had room
// for a file written out whole. Holes and further hard links take no room there,
// so they share what is free, and can never crowd out an ordinary file.
func roomFor(dir string) func(fs.FileInfo) bool {
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk) // or nothing is free
	free, seen := int64(disk.Bfree)*disk.Bsize, map[[2]uint64]bool{}
	return func(info fs.FileInfo) bool {
		stat := info.Sys().(*syscall.Stat_t)
		id, more := [2]uint64{stat.Dev, stat.Ino}, stat.Size
		if !seen[id] {
			more = max(0, stat.Size-stat.Blocks*512)
		}
		if more > free {
			return false
		}
		free -= more
		if stat.Nlink > 1 {
			seen[id] = true
		}
		return true
	}
}

// someNames lists a few entries of dir. Every plain run pays for it, so it keeps to system calls.
func someNames(dir string, buf []byte) string {
	const most = 5
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Getdents(fd, buf)
	_, _, names := unix.ParseDirent(buf[:max(n, 0)], most+1, nil)
	if len(names) > most {
		names[most] = "and more"
	}
	return strings.Join(names, ", ")
}
