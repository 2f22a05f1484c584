package vm

import (
	"context"
	"fmt"
	"io"
	"time"
)

// An output passes the guest's bytes to the caller's writers, one Write at a
// time and none after the run, without letting a blocked one hold up its end.
type output struct {
	turn   chan struct{} // full during a Write
	closed chan struct{}
}

func newOutput() *output { return &output{turn: make(chan struct{}, 1), closed: make(chan struct{})} }

func (o *output) write(w io.Writer, p []byte) error {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	select {
	case <-o.closed:
		return io.ErrClosedPipe
	default:
	}
	if w == nil {
		return nil
	}
	if _, err := w.Write(p); err != nil {
		return fmt.Errorf("writing the command's output: %w", err)
	}
	return nil
}

// close waits a moment for a Write in progress, and allows no other.
func (o *output) close() {
	close(o.closed)
	select {
	case o.turn <- struct{}{}:
		<-o.turn
	case <-time.After(20 * time.Millisecond):
	}
}

// patient returns a writer to w that stops waiting for it when ctx ends.
func (o *output) patient(ctx context.Context, w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		done, own := make(chan error, 1), append([]byte(nil), p...)
		go func() { done <- o.write(w, own) }()
		select {
		case err := <-done:
			return len(p), err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
