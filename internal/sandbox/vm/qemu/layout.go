//go:build linux && amd64

package qemu

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

// Where the jail of a cold boot has its copies of the boot files.
const (
	kernelPath = "/boot/kernel"
	agentPath  = "/boot/initramfs"
)

// kernelOptions make a panic or a reboot end QEMU, and skip slow work at boot.
const kernelOptions = "panic=-1 oops=panic reboot=t tsc=reliable no_timer_check cryptomgr.notests " +
	"initcall_blacklist=tracer_init_tracefs,trace_eval_init,init_kprobe_trace"

// An emulator translates all the code that a restored guest runs, afresh each
// time, so these keep it off paths that do nothing for one command.
const (
	emulatedCPU     = "max,svm=off,la57=off,erms=off,fsrm=off,smap=off" // Linux 6.1 crashes on fsrm without erms
	emulatedOptions = "mitigations=off lsm=landlock,lockdown,yama audit=0 psi=0 noautogroup nowatchdog " +
		"transparent_hugepage=madvise sysctl.vm.compaction_proactiveness=0 sysctl.vm.stat_interval=60 GODEBUG=asyncpreemptoff=1"
)

// A layout is one machine, ready to launch: the command, its descriptors, and
// what the seal is to expect.
type layout struct {
	jail  []string   // bubblewrap and its options
	argv  []string   // QEMU and its options
	files []*os.File // from descriptor 3 on; closed once passed
	want  seal.QEMUPlan

	spares []func() // of its disks

	monitor, stream, console *os.File // the host's ends
	err                      error    // the first failure in laying out
}

// board returns the options that fix what a guest sees, and so what a template fits.
func (p *plan) board() []string {
	accel, cpu := "tcg", emulatedCPU
	if p.kvm {
		accel, cpu = "kvm", "host,vmx=off,svm=off"
	} else if p.hardware.CPUs > 4*runtime.NumCPU() {
		// With a thread each, they would spend the host's time spinning on each other's locks.
		accel = "tcg,thread=single"
	}
	options := []string{
		// The default firmware, SeaBIOS, keeps its tables where QEMU puts the initramfs.
		"-machine", "microvm,pic=off,pit=off,rtc=on,isa-serial=off,pcie=off,usb=off,firmware=qboot.rom", "-accel", accel, "-cpu", cpu,
		"-smp", fmt.Sprint(p.hardware.CPUs), "-m", fmt.Sprintf("%dM", p.hardware.Memory/mebibyte),
	}
	for _, d := range p.hardware.Slots() {
		// A failure of the host's disk stops the machine. Writing to an input is only the guest's error.
		onWriteError := "report"
		if d.Writable {
			onWriteError = "stop"
		}
		options = append(options, "-device", fmt.Sprintf("virtio-blk-device,id=%[1]s,drive=%[1]s,serial=%[1]s,rerror=stop,werror=%s", d.Name, onWriteError))
	}
	if p.hardware.Stream {
		options = append(options, "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=stream,name=cordon")
	}
	return options
}

// A start says whether a machine boots or is restored from a template.
type start int

const (
	fromTemplate start = iota
	cold
	coldWithConsole // only with blank disks
)

func (p *plan) layOut(disks []machine.Disk, how start) (*layout, error) {
	l := &layout{want: p.expected()}
	if l.want.HostNamespaces, l.err = proc.Self.Namespaces(); l.err == nil {
		l.want.HostFilters, l.err = proc.InheritedFilters()
	}
	l.jail, l.want.Mounts = p.qemu.jail(p.kvm)
	l.jail = append([]string{p.bwrap}, l.jail...)
	l.argv = append([]string{p.qemu.path, "-S", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-sandbox", seal.QEMUSandbox}, p.board()...)

	l.monitor = l.channel("monitor")
	l.argv = append(l.argv, "-qmp", "chardev:monitor")
	if p.hardware.Stream {
		l.stream = l.channel("stream")
	}
	for _, d := range disks {
		l.disk(d)
	}
	if how != fromTemplate {
		kernel, _ := l.reopen(p.hardware.Boot.Kernel.File, os.O_RDONLY)
		agent, _ := l.reopen(p.hardware.Boot.Initramfs.File, os.O_RDONLY)
		l.jail = append(l.jail, "--file", kernel, kernelPath, "--file", agent, agentPath)
		options := "quiet " + kernelOptions
		if how == coldWithConsole {
			options = consoleOptions + " " + kernelOptions
			l.console, l.want.Console = l.channel("console"), true
			l.argv = append(l.argv, "-device", consoleDevice)
		}
		if !p.kvm {
			options += fmt.Sprint(" ", emulatedOptions, " tsc_early_khz=", tscKHz())
		}
		l.argv = append(l.argv, "-kernel", kernelPath, "-initrd", agentPath, "-append", options)
	} else {
		l.argv = append(l.argv, "-incoming", "defer")
	}
	l.jail = append(l.jail, "--remount-ro", "/")
	l.want.Argv = l.argv
	if l.err != nil {
		closeAll(append(l.files, l.monitor, l.stream, l.console)...)
		return nil, fmt.Errorf("preparing the VM: %w", l.err)
	}
	return l, nil
}

func (l *layout) disk(d machine.Disk) {
	flag, access := os.O_RDONLY, "read-only=on"
	if d.Writable {
		flag, access = os.O_RDWR, "read-only=off"
		if !d.Lasting {
			access += ",cache.no-flush=on" // nothing on it outlives a crash
		}
	}
	if d.Spare != nil {
		l.spares = append(l.spares, d.Spare)
	}
	fd, id := l.reopen(d.File.File, flag)
	if d.Lasting && l.err == nil { // QEMU shares this lock, and so holds it for as long as it can write
		l.err = disk.Lock(l.files[len(l.files)-1])
	}
	set := len(l.want.Disks)
	l.argv = append(l.argv, "-add-fd", fmt.Sprintf("fd=%s,set=%d", fd, set),
		"-blockdev", fmt.Sprintf("driver=file,node-name=%s,filename=/dev/fdset/%d,locking=off,drop-cache=off,%s", d.Name, set, access))
	l.want.Disks = append(l.want.Disks, seal.QEMUDisk{Name: d.Name, File: id, Digest: d.Digest, Writable: d.Writable})
}

// channel gives QEMU one end of a socket pair as a character device, and returns the other.
func (l *layout) channel(name string) *os.File {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		l.err = errors.Join(l.err, err)
		return nil
	}
	fd, id := l.pass(os.NewFile(uintptr(pair[1]), name))
	l.argv = append(l.argv, "-chardev", fmt.Sprintf("socket,id=%s,fd=%s", name, fd))
	l.want.Channels = append(l.want.Channels, id)
	return os.NewFile(uintptr(pair[0]), name)
}

// reopen passes the very file that f is open on, with its own offset and no more access than flag.
func (l *layout) reopen(f *os.File, flag int) (fd string, id seal.FileID) {
	again, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", int(f.Fd())), flag, 0)
	if err != nil {
		l.err = errors.Join(l.err, fmt.Errorf("%s: %w", f.Name(), err))
		return "", id
	}
	return l.pass(again)
}

// pass hands f to the child, and returns its number there.
func (l *layout) pass(f *os.File) (fd string, id seal.FileID) {
	l.files = append(l.files, f)
	id, err := proc.FileID(f.Stat())
	l.err = errors.Join(l.err, err)
	return fmt.Sprint(2 + len(l.files)), id
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close() // which does nothing to a nil or closed file
	}
}
