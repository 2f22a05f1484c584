//go:build linux && amd64

package qemu

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A machine with blank disks has a console, to show how far its boot got. The
// device has no saved state, so a template loads into a machine without it.
const (
	consoleDevice  = "isa-debugcon,iobase=0x3f8,chardev=console"
	consoleOptions = "earlycon=uart8250,io,0x3f8 keep_bootcon"

	consoleLines = 12
	// slowestBoot ends a boot that keeps writing to its console and gets nowhere.
	slowestBoot = 15 * time.Minute
)

// A console keeps the last lines that a booting guest wrote.
type console struct {
	done  chan struct{} // closed once QEMU has closed its end
	lines fault.Excerpt // read after done
}

// watchConsole reads r to its end. The context that it returns ends if the guest
// is silent for too long, so a boot that is only slow is given all the time it needs.
func watchConsole(ctx context.Context, r io.ReadCloser, silence time.Duration) (*console, context.Context, context.CancelFunc) {
	ctx, stop := context.WithTimeoutCause(ctx, slowestBoot, fmt.Errorf("the guest did not boot within %v", slowestBoot))
	ctx, cancel := context.WithCancelCause(ctx)
	hung := time.AfterFunc(silence, func() { cancel(fmt.Errorf("the guest's boot made no progress for %v", silence)) })
	c := &console{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer r.Close()
		for lines := bufio.NewScanner(r); lines.Scan(); {
			hung.Reset(silence)
			c.lines = append(c.lines[max(0, len(c.lines)+1-consoleLines):], text.Escape(fmt.Sprintf("%.200s", lines.Text())))
		}
	}()
	return c, ctx, func() { hung.Stop(); stop() }
}

// explain adds the end of the console to why a boot failed. The machine must be destroyed.
func (c *console) explain(failure error) error {
	<-c.done
	if len(c.lines) == 0 {
		return fmt.Errorf("%w; its kernel wrote nothing to the console", failure)
	}
	return fmt.Errorf("%w; its console ends with:%w", failure, c.lines)
}
