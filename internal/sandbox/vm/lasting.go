package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// A Lasting is the part of a job that outlives its machine: the input disk, and
// the disk that has all that the guest wrote. The host never parses either.
type Lasting struct {
	Dir string // has the disks
	// Input is the digest of the input disk. If there is none yet, Seal makes both disks and sets it.
	Input digest.Digest
	// Ready is called once the guest takes calls. It must not block.
	Ready func(guest *link.Link)
	Stop  <-chan Stop
	// Full is set once the machine is stopping because the host's disk is.
	Full atomic.Bool
}

// A Stop says how a lasting machine is to end.
type Stop int

// The ways to stop.
const (
	InOrder Stop = iota // the guest ends its commands and writes out its disk
	AtOnce              // what it has not synced is lost
)

// The files of a Lasting.
const (
	inputFile = "input.img"
	diskFile  = "disk.img"
	spareFile = "spare"
)

// spareRoom is reserved on the host while the machine runs. If the host's disk
// fills, it is freed for what the guest has yet to write, and for its journal.
const spareRoom = wire.MaxUnwritten + 32<<20

// lasting opens the disks of job.Lasting, which it makes the first time.
func (d *disks) lasting(ctx context.Context, job *Job, sources []disk.Source) (in machine.File, scratch machine.Disk, err error) {
	l, spare := job.Lasting, filepath.Join(job.Lasting.Dir, spareFile)
	open := func(name string, flag int) *os.File {
		if l.Input == "" { // a new file, since the machine of a first start that was killed may still write to the old
			_ = os.Remove(filepath.Join(l.Dir, name)) // or it cannot be made
			flag = os.O_RDWR | os.O_CREATE | os.O_EXCL
		}
		f, problem := os.OpenFile(filepath.Join(l.Dir, name), flag, 0o600)
		d.kept, err = append(d.kept, f), cmp.Or(err, problem)
		return f
	}
	in.File, d.hostFull = open(inputFile, os.O_RDONLY), make(chan struct{}, 1)
	written := open(diskFile, os.O_RDWR)
	switch {
	case err != nil:
	case l.Input == "":
		if in.Digest, err = disk.PackInput(ctx, in.File, job.Filter, sources); err == nil {
			err = cmp.Or(disk.FormatLasting(written, job.Disk), in.Sync(), written.Sync())
		}
	default:
		if in.Digest, err = digest.Read(in); err == nil && in.Digest != l.Input {
			err = fault.Refused("%s is not the input disk that this sandbox was made with", in.Name())
		}
	}
	if err != nil {
		return in, scratch, err
	}
	l.Input = in.Digest
	room, err := os.Create(spare)
	if err != nil {
		return in, scratch, err
	}
	if d.made = append(d.made, room); disk.Reserve(room, spareRoom) != nil {
		job.Notice("warning: no room could be reserved on the host's disk; if that fills, the sandbox loses what it has not synced")
		_ = room.Truncate(0) // a part of it would only take the last of the room
	}
	return in, machine.Disk{Name: wire.ScratchDisk, File: machine.File{File: written}, Writable: true, Lasting: true, Spare: func() {
		_ = room.Truncate(0) // or the machine is killed at its next write
		d.hostFull <- struct{}{}
	}}, nil
}

// InputSize returns that of the input disk in dir, or 0. A guest can send that much more than it has written.
func InputSize(dir string) int64 {
	info, err := os.Stat(filepath.Join(dir, inputFile))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Fork gives the folder to the disks of the Lasting in from, whose machine is off or else frozen.
func Fork(ctx context.Context, from, to string, frozen bool) error {
	if err := os.Link(filepath.Join(from, inputFile), filepath.Join(to, inputFile)); err != nil {
		return err
	}
	source, err := os.Open(filepath.Join(from, diskFile))
	if err != nil {
		return err
	}
	defer source.Close()
	if !frozen {
		if err := disk.Lock(source); err != nil {
			return err
		}
	}
	target, err := os.OpenFile(filepath.Join(to, diskFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(disk.CopySparse(ctx, target, source), target.Close())
}

const freezeWithin = time.Minute

// Frozen calls do while the guest holds its disk still. One that only says so spoils no more than its own copy.
// The caller's lock holds up a stop or a deny, so the guest has only so long to freeze, and to thaw.
func Frozen(ctx context.Context, conn io.ReadWriteCloser, do func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hold, release := io.Pipe()
	defer release.Close()
	frozen, ended := make(chan struct{}), make(chan error, 1)
	told := sync.OnceFunc(func() { close(frozen) })
	go func() {
		_, err := Call(ctx, conn, Job{Stdin: hold, Stdout: writerFunc(func(p []byte) (int, error) {
			told()
			return len(p), nil
		})})
		ended <- err
	}()
	select {
	case <-frozen:
	case err := <-ended:
		return cmp.Or(err, streamError(fmt.Errorf("%w: it did not freeze", wire.ErrProtocol)))
	case <-time.After(freezeWithin):
		return fault.Timeout.Errorf("the sandbox did not hold its disk still within %v: stop it, and then fork it", freezeWithin)
	}
	err := do()
	release.Close()
	select {
	case problem := <-ended:
		return cmp.Or(err, problem)
	case <-time.After(freezeWithin):
		return cmp.Or(err, fault.Timeout.Errorf("the sandbox did not let go of its disk within %v: stop it, and then fork it", freezeWithin))
	}
}
