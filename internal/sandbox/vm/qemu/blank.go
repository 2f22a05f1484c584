//go:build linux && amd64

package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// blankSize is the size of each blank disk. A restored guest keeps that size, so no real disk may be larger.
const blankSize = 16 << 40

var errGuestEnded = errors.New("the guest ended while it booted: give it more memory, or check its kernel")

// bootBlank boots a machine with blank disks, sealed like any other, and returns once
// its agent is waiting for a job. It gives up on a guest that is silent for too long.
// This is the first use of a newly installed QEMU, so say here if its version is untested.
func (p *plan) bootBlank(ctx context.Context, silence time.Duration) (*vm, error) {
	v, err := p.qemu.version(ctx)
	if err != nil {
		return nil, err
	}
	disks := p.hardware.Slots()
	for i := range disks {
		fd, err := unix.MemfdCreate("blank", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, fmt.Errorf("making a blank disk: %w", err)
		}
		f := os.NewFile(uintptr(fd), "blank disk")
		defer f.Close()
		if err := f.Truncate(blankSize); err != nil {
			return nil, err
		}
		disks[i].File = machine.File{File: f, Digest: digest.Of(nil)} // it is one hole, with no data
	}
	l, err := p.layOut(disks, coldWithConsole)
	if err != nil {
		return nil, err
	}
	m, err := l.boot(ctx, silence)
	if err != nil && ctx.Err() == nil && v.untested() {
		err = fmt.Errorf("QEMU %v is newer than any that this Cordon was tested with (%v): %w", v, newestTested, err)
	}
	return m, err
}

// boot launches, seals and starts a machine that has a console, and waits for its agent.
func (l *layout) boot(ctx context.Context, silence time.Duration) (*vm, error) {
	m, err := l.launch(ctx, nil)
	if err != nil {
		l.console.Close()
		return nil, err
	}
	certificate, err := m.Measure(ctx)
	if err == nil {
		_, err = m.Start(ctx, certificate)
	}
	if err != nil {
		l.console.Close()
		return nil, m.abandon(err)
	}
	console, booting, stop := watchConsole(ctx, l.console, silence)
	defer stop()
	switch err := m.awaitAgent(booting); {
	case err == nil:
		return m, nil
	case ctx.Err() != nil:
		return nil, m.abandon(err)
	default:
		return nil, console.explain(m.abandon(err))
	}
}

// awaitAgent returns once the job disk, and no other, has been read again and
// again. Firmware and the kernel read each disk only a few times.
func (m *vm) awaitAgent(ctx context.Context) error {
	var lastJob, lastOthers int64
	for rises := 0; rises < 8; {
		time.Sleep(10 * time.Millisecond)
		result, err := m.monitor.run(ctx, nil, command{Execute: "query-blockstats"})
		if errors.Is(err, errMonitorClosed) && m.Wait(ctx) == nil {
			return errGuestEnded
		} else if err != nil {
			return err
		}
		var disks []struct {
			Qdev  string
			Stats struct {
				Reads int64 `json:"rd_operations"`
			}
		}
		if err := json.Unmarshal(result, &disks); err != nil {
			return err
		}
		var job, others int64
		for _, d := range disks {
			if d.Qdev == wire.JobDisk {
				job = d.Stats.Reads
			} else {
				others += d.Stats.Reads
			}
		}
		if others != lastOthers {
			rises = 0
		} else if job > lastJob {
			rises++
		}
		lastJob, lastOthers = job, others
	}
	return nil
}
