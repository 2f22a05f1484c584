package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"
	"time"

	"example.com/cordon/internal/fault"
)

// patience is how long a pipe or a terminal is waited for in silence.
const patience = 3 * time.Second

// A stream is an input or output that may keep a command waiting. It says so,
// once, and gives up when ctx ends.
type stream struct {
	ctx  context.Context
	file *os.File
	slow func()
}

func newStream(ctx context.Context, file *os.File, awaited string) *stream {
	return &stream{ctx, file, sync.OnceFunc(func() { say("cordon: waiting for %s", awaited) })}
}

func await[T any](s *stream, work func() (T, error)) (result T, err error) {
	if err := s.ctx.Err(); err != nil {
		return result, err
	}
	defer time.AfterFunc(patience, s.slow).Stop()
	return interruptible(s.ctx, work)
}

// Read and Write work on a copy, which an abandoned call may go on using.
func (s *stream) Read(p []byte) (int, error) {
	own := make([]byte, min(len(p), 64<<10))
	n, err := await(s, func() (int, error) { return s.file.Read(own) })
	return copy(p, own[:n]), err
}

func (s *stream) Write(p []byte) (int, error) {
	own := bytes.Clone(p)
	return await(s, func() (int, error) { return s.file.Write(own) })
}

func (s *stream) Close() error { return s.file.Close() }

// openInput opens a file, or stdin for "-", and returns its name for messages.
func openInput(ctx context.Context, path string) (name string, input io.ReadCloser, err error) {
	if name = path; path == "-" {
		name = "stdin"
	}
	s := newStream(ctx, os.Stdin, "input from "+name)
	if path != "-" { // opening a named pipe waits for its writer
		if s.file, err = await(s, func() (*os.File, error) { return os.Open(path) }); err != nil {
			return "", nil, inputError(ctx, err)
		}
	}
	if isRegular(s.file) {
		return name, s.file, nil
	}
	return name, s, nil
}

// inputError blames the input for err, unless it was interrupted.
func inputError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fault.Invalid("%w", err)
}

// results returns stdout. A reader such as a pager takes its time, so no notice is drawn over it.
func results(ctx context.Context) io.Writer {
	if isRegular(os.Stdout) {
		return os.Stdout
	}
	return &stream{ctx, os.Stdout, func() {}}
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
