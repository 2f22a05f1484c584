// Package sandbox is what the two kinds of sandbox have in common: a task is
// prepared, then sealed for one job, and only a Sealed can execute it.
package sandbox

import (
	"context"
	"io"
	"sync/atomic"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/value"
)

// A Task is the code of one step, for any number of calls. No two steps share a sandbox.
type Task interface {
	// Prepare does the slow work, such as compiling. It precedes a call's first step, and is cheap to repeat.
	Prepare(ctx context.Context, space *Space) error
	// Reserve starts what can be started of width sandboxes, before the step's time limit does.
	Reserve(ctx context.Context, space *Space, width int) (Reserved, error)
	Close()
}

// Reserved are the sandboxes of one step of one call.
type Reserved interface {
	// Seal returns a sandbox for job, which the host has measured. Up to width may be open at once.
	Seal(ctx context.Context, job Job) (Sealed, error)
	// Release replaces, until ctx ends, whatever was killed, so that the next
	// call's start does not depend on how this one went.
	Release(ctx context.Context)
}

// A Sealed is a sandbox that was as planned, with its one job.
type Sealed interface {
	Certificate() *seal.Certificate
	// Exec returns a checked result, promptly once ctx ends. An error has a fault.Cause.
	Exec(ctx context.Context) (value.Value, error)
	Close()
}

// A Job is one use of a task.
type Job struct {
	Args    []value.Value
	Egress  *egress.Session
	Log     io.Writer
	Written *atomic.Int64 // the bytes of files that the step has made
}
