package agent

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// runUnderFirmware does the job of a machine that was started from a boot disk.
// If it may not, it tells the host why, where it has a safe way to.
func (a *agent) runUnderFirmware(hasStream bool) error {
	a.job = &wire.Job{Stream: hasStream}
	if a.refusal = a.claimJob(); errors.Is(a.refusal, errRestarted) {
		return errRestarted
	}
	var outDisk *direct
	if device, ok := a.disks[wire.OutDisk]; ok {
		var err error
		// The host may cut the power as soon as it has the status.
		if outDisk, err = openDirect(device, unix.O_WRONLY|unix.O_DSYNC, a.buf); err != nil {
			return err
		}
	}
	switch {
	case hasStream:
		stream, err := acceptHost()
		if err != nil {
			return errors.Join(a.refusal, err)
		}
		return a.serveStream(stream, outDisk)
	case outDisk == nil:
		return a.refusal
	}
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return err
	}
	a.job.Time = trueTime(time.Now(), a.job.Time.Add(time.Duration(uptime.Nano())))
	return a.serveDisk(outDisk)
}

// claimJob reads the job, finds its disks, and records that it has begun.
func (a *agent) claimJob() error {
	bus := scsiBus{until: time.Now().Add(diskPatience)}
	job, err := bus.readJob(a.buf)
	if err != nil {
		return err
	}
	if job.Stream != a.job.Stream {
		return errors.New("the job and the boot disk disagree on whether the machine has a stream")
	}
	a.job = job
	if a.disks, err = bus.findDisks(job); err != nil {
		return err
	}
	return stampBegun(a.disks[wire.ScratchDisk])
}

// begun heads the scratch disk, in bytes that ext4 does not use, once the job
// has begun. Firmware starts the agent again after a reboot or a panic.
const begun = "cordon: the job has begun"

var errRestarted = errors.New("the machine has restarted, and its job is not run twice")

func stampBegun(device string) error {
	disk, err := os.OpenFile(device, os.O_WRONLY|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	_, err = disk.WriteString(begun)
	return errors.Join(err, disk.Close())
}

func checkNotBegun(disk *os.File) error {
	head := make([]byte, len(begun))
	if _, err := disk.ReadAt(head, 0); err != nil {
		return fmt.Errorf("reading it: %w", err)
	}
	if string(head) == begun {
		return errRestarted
	}
	return nil
}

// trueTime returns the time, given the machine's clock and the earliest that it
// can be. That clock may keep the host's local time, and zones differ by whole
// quarters of an hour. So this is right if earliest is under 14 minutes ago.
func trueTime(clock, earliest time.Time) time.Time {
	const quarter, slack, furthestZone = 15 * time.Minute, time.Minute, 14 * time.Hour
	ahead := clock.Sub(earliest)
	if ahead.Abs() > furthestZone+quarter { // the clock is not set
		return earliest
	}
	// The slack is for a clock that is slightly behind, as one with whole seconds is.
	late := ((ahead+slack)%quarter+quarter)%quarter - slack
	return earliest.Add(max(late, 0))
}
