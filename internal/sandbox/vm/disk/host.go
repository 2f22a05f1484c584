package disk

import (
	"context"
	"errors"
	"io"

	"example.com/cordon/internal/fault"
)

// An interruptible reader fails once its context ends.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}

// hostError explains the failures that are the host's own, while it wrote to where.
func hostError(err error, where string) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Timeout.Errorf("time ran out while files were copied: %w", context.DeadlineExceeded)
	case errors.Is(err, context.Canceled):
		return fault.Cancelled.Errorf("interrupted while files were copied: %w", context.Canceled)
	case isFull(err):
		return fault.Host.Errorf("the host's disk is full: free some space for %s (%w)", where, err)
	}
	return err
}
