package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// The job's other disks follow these, in the order of its marks.
const (
	bootLUN = 0
	jobLUN  = 1
)

// diskPatience is how long the drivers have to find all the disks.
const diskPatience = time.Minute

// A scsiBus has the disks of a machine with firmware. They have no names, and
// the host cannot be sure of their numbers, so each is checked by its content.
type scsiBus struct{ until time.Time }

// open waits for the one disk at lun.
func (b scsiBus) open(lun int) (*os.File, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		err := errors.New("there is no disk there")
		switch found, _ := filepath.Glob("/sys/bus/scsi/devices/*:*:*:" + strconv.Itoa(lun) + "/block/*"); {
		case len(found) > 1:
			return nil, errors.New("there are several disks there")
		case len(found) == 1: // its device comes a little later
			var disk *os.File
			if disk, err = os.Open("/dev/" + filepath.Base(found[0])); err == nil {
				return disk, nil
			}
		}
		if time.Now().After(b.until) {
			return nil, err
		}
	}
}

// use hands check the disk at lun, and returns its device if it passes.
func (b scsiBus) use(lun int, name string, check func(*os.File) error) (string, error) {
	disk, err := b.open(lun)
	if err == nil {
		defer disk.Close()
		err = check(disk)
	}
	if err != nil {
		return "", fmt.Errorf("the %s disk should be at SCSI LUN %d: %w", name, lun, err)
	}
	return disk.Name(), nil
}

// protect makes the kernel refuse writes to a disk, which the hypervisor would allow.
func protect(disk *os.File) error {
	return wrap("protect", disk.Name(), unix.IoctlSetPointerInt(int(disk.Fd()), unix.BLKROSET, 1))
}

func (b scsiBus) readJob(buf []byte) (job *wire.Job, err error) {
	_, err = b.use(jobLUN, wire.JobDisk, func(disk *os.File) error {
		if _, err := disk.ReadAt(buf[:wire.Block], 0); err != nil {
			return err
		}
		size, err := wire.JobSize(buf)
		if err != nil {
			return err
		}
		if _, err := disk.ReadAt(buf[:size], 0); err != nil {
			return err
		}
		if job, err = wire.DecodeJob(buf[:size]); err != nil {
			return err
		}
		return protect(disk)
	})
	return job, err
}

// findDisks returns, by name, the device of each disk that is as the job
// describes it, and an error unless all are.
func (b scsiBus) findDisks(job *wire.Job) (map[string]string, error) {
	names := []string{wire.RootDisk, wire.InDisk, wire.ScratchDisk, wire.OutDisk}
	for i := range job.Data {
		names = append(names, wire.DataDisk+strconv.Itoa(i))
	}
	if len(job.Marks) != len(names) {
		return nil, errors.New("the job does not describe its disks")
	}
	devices := map[string]string{}
	_, problems := b.use(bootLUN, "boot", protect)
	for i, name := range names {
		device, err := b.use(jobLUN+1+i, name, func(disk *os.File) error { return checkDisk(disk, name, job.Marks[i]) })
		if problems = errors.Join(problems, err); err == nil {
			devices[name] = device
		}
	}
	return devices, problems
}

func checkDisk(disk *os.File, name string, want wire.Mark) error {
	if err := checkNotBegun(disk); err != nil {
		return err
	}
	switch got, err := wire.MarkOf(disk, want.Span); {
	case err != nil:
		return err
	case got != want:
		return errors.New("another disk is there")
	case name == wire.ScratchDisk || name == wire.OutDisk:
		return nil
	}
	return protect(disk)
}
