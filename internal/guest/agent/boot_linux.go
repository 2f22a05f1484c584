package agent

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

const hostname = "cordon"

// Folders of the initramfs.
const (
	// skeleton is a layer over the image, with the mount points and the files
	// that every run has. It spares a run from writing them to disk.
	skeleton = "/skeleton"
	// staged has the file systems that move into the command's root.
	staged = "/staged"
)

// boot does all that needs neither the job nor a disk.
func boot() error {
	// These signals would kill the agent, and so panic the kernel. They are caught,
	// not ignored, because the command would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT)
	unix.Umask(0)
	defer unix.Umask(0o022)
	for _, step := range []func() error{mountKernel, loadModules, bareQueues, makeSkeleton, stage, addOptional, nameHost, tune, raiseLimits, primeRandom} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// A mount is the arguments of mount(2).
type mount struct {
	source, at, kind string
	flags            uintptr
	options          string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := unix.Mount(m.source, m.at, m.kind, m.flags, m.options); err != nil {
			return wrap("mount "+m.source+" at", m.at, err)
		}
	}
	return nil
}

// mountNew mounts file systems that need no disk, on folders that it makes.
func mountNew(mounts ...mount) error {
	for _, m := range mounts {
		m.source = m.kind
		if err := errors.Join(os.MkdirAll(m.at, 0o755), mountAll(m)); err != nil {
			return err
		}
	}
	return nil
}

func mkdirs(mode os.FileMode, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.MkdirAll(name, mode))
	}
	return err
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func mountKernel() error {
	return mountNew(mount{at: "/dev", kind: "devtmpfs"}, mount{at: "/sys", kind: "sysfs", flags: inert})
}

func loadModules() error {
	names, _ := filepath.Glob("/modules/*.ko")
	declined := false
	for _, name := range names {
		// A machine without a stream gets no driver for sockets to the host.
		if strings.Contains(name, "sock") && os.Getenv(wire.Firmware) != wire.WithStream {
			continue
		}
		module, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		switch err := unix.InitModule(module, ""); {
		case errors.Is(err, unix.EEXIST): // it is built in as well
		case errors.Is(err, unix.EBUSY): // vsock already has a transport to the host
		case errors.Is(err, unix.ENODEV): // it is for another hypervisor
			declined = true
		case errors.Is(err, unix.ENOENT) && declined: // it depends on a module that was skipped
		case err != nil:
			return wrap("load", name, err)
		}
	}
	return nil
}

func makeSkeleton() error {
	const s = skeleton
	return errors.Join(
		mountNew(mount{at: s, kind: "tmpfs", options: "mode=755"}),
		mkdirs(0o755, s+"/proc", s+"/sys", s+"/dev", s+"/in", s+"/task", s+"/out", s+"/etc"),
		mkdirs(0o777|os.ModeSticky, s+"/tmp"),
		os.WriteFile(s+"/etc/hostname", []byte(hostname+"\n"), 0o644),
		os.WriteFile(s+"/etc/hosts", []byte("127.0.0.1\tlocalhost "+hostname+"\n::1\tlocalhost ip6-localhost ip6-loopback\n"), 0o644),
		os.WriteFile(s+"/etc/resolv.conf", nil, 0o644),
		os.Symlink("/proc/mounts", s+"/etc/mtab"),
	)
}

// stage prepares the command's /proc, its /dev, which has no disks, and what
// it sees at /in and /task if there is no input.
func stage() error {
	const dev = staged + "/dev/"
	err := errors.Join(
		mkdirs(0o755, lowerDir, scratchDir, inputDir, rootDir),
		mountNew(
			mount{at: staged + "/proc", kind: "proc", flags: inert},
			mount{at: staged + "/empty", kind: "tmpfs", flags: unix.MS_RDONLY, options: "mode=755"},
			mount{at: dev, kind: "tmpfs", flags: unix.MS_NOSUID, options: "mode=755"},
			mount{at: dev + "pts", kind: "devpts", flags: unix.MS_NOSUID | unix.MS_NOEXEC, options: "ptmxmode=666,mode=620,gid=5"},
			mount{at: dev + "shm", kind: "tmpfs", flags: unix.MS_NOSUID | unix.MS_NODEV},
		))
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0},
	} {
		err = errors.Join(err, wrap("mknod", name, unix.Mknod(dev+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1])))))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "core": "/proc/kcore",
	} {
		err = errors.Join(err, os.Symlink(target, dev+name))
	}
	return err
}

// nameHost sets the host name, and brings up loopback.
func nameHost() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return wrap("bring up", "lo", err)
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return errors.Join(wrap("bring up", "lo", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)), unix.Sethostname([]byte(hostname)))
}

// freshen sets the clock and reseeds the kernel's generator, both of which are
// the same in every machine restored from one template.
func freshen(job *wire.Job) error {
	now := unix.NsecToTimespec(job.Time.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return wrap("set", "the clock", err)
	}
	return reseed(job.Seed)
}

// primeRandom gets the kernel's work on a first seed done before the template.
// This seed is no secret: no command runs until freshen has added the host's.
func primeRandom() error { return reseed([32]byte{}) }

func reseed(seed [32]byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return wrap("open", "/dev/urandom", err)
	}
	defer unix.Close(fd)
	// struct rand_pool_info: the bits of entropy, the count of bytes, the bytes.
	pool := binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed)))
	pool = append(binary.NativeEndian.AppendUint32(pool, uint32(len(seed))), seed[:]...)
	for _, request := range []uintptr{unix.RNDADDENTROPY, unix.RNDRESEEDCRNG} {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
			return wrap("reseed", "/dev/urandom", errno)
		}
	}
	return nil
}

// wipeFreed zeroes the memory that the boot has used and freed, which a template then leaves
// out. The kernel hands out such pages first, and clears each. If it fails, the template is only larger.
func wipeFreed() {
	var info unix.Sysinfo_t
	if os.RemoveAll("/modules") != nil || unix.Sysinfo(&info) != nil {
		return
	}
	pages, err := unix.Mmap(-1, 0, int(min(info.Freeram/2, 64<<20)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err == nil {
		_ = unix.Munmap(pages)
	}
}

// killedForMemory reports whether the kernel has killed a process for want of memory.
func killedForMemory() bool {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, count, ok := strings.Cut(string(stats), "\noom_kill ")
	return ok && !strings.HasPrefix(count, "0")
}
