// Package convert is the guest's half of quarantine. It reduces hostile files
// to the format of package plain, and must run only in a VM that is then thrown away.
package convert

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
	"unicode/utf8"

	"example.com/cordon/internal/release/quarantine/plain"
	"example.com/cordon/internal/text"
)

// childVariable tells a copy of this program to decode the picture on its stdin.
const childVariable = "CORDON_CONVERT_PICTURE"

// A converter runs each decoder as a process of its own, so that a crash or a
// hang costs one file.
type converter struct {
	self     []string      // the command that reaches Main
	patience time.Duration // for one picture or page
	total    time.Duration // for one file
}

// Main converts each file in in/files to a file of the same name in out. It
// starts this program again, with the same arguments, for each picture.
func Main(in, out string) error {
	if os.Getenv(childVariable) != "" {
		return decodePicture(os.Stdout, os.Stdin)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c := converter{append([]string{self}, os.Args[1:]...), time.Minute, 8 * time.Minute}
	return c.folder(filepath.Join(in, "files"), out)
}

func (c converter) folder(in, out string) error {
	files, err := os.ReadDir(in)
	if err != nil {
		return err
	}
	for _, file := range files {
		// A file for which not even a cause can be written has no answer, and the host holds it.
		_ = c.file(filepath.Join(in, file.Name()), filepath.Join(out, file.Name()))
	}
	return nil
}

func (c converter) file(from, to string) error {
	err := create(to, func(w io.Writer) error { return c.convert(w, from) })
	if err == nil {
		return nil
	}
	cause := plain.Damaged
	if !errors.As(err, &cause) && errors.Is(err, syscall.ENOSPC) {
		cause = plain.NoRoom
	}
	return create(to, func(w io.Writer) error { return plain.Begin(w, plain.Held, cause) })
}

func create(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func (c converter) convert(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	head := make([]byte, plain.Glance)
	n, err := f.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.total)
	defer cancel()
	switch head = head[:n]; {
	case formatOf(head) != nil:
		return c.run(ctx, c.self, f, func(r *bufio.Reader, _ func()) error {
			_, err := io.Copy(w, r)
			return err
		})
	case plain.IsPDF(head):
		return c.document(ctx, w, path)
	}
	return copyText(w, f)
}

// copyText only decodes. Cleaning is the host's job, which could not rely on ours.
func copyText(w io.Writer, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(text.NewReader(r), plain.MaxText+1))
	switch {
	case err != nil:
		return err
	case bytes.IndexByte(data, 0) >= 0:
		return plain.Unsupported
	case len(data) > plain.MaxText:
		return plain.TooLarge
	case !utf8.Valid(data):
		return plain.Encoding
	}
	return plain.Begin(w, plain.Text, data)
}

// run starts a decoder and hands its output to read, which calls progress to
// renew the decoder's time.
func (c converter) run(ctx context.Context, command []string, stdin io.Reader, read func(r *bufio.Reader, progress func()) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(c.patience, cancel)
	defer timer.Stop()
	var stderr tail
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), childVariable+"=1", "LC_ALL=C")
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = stdin, &stderr, time.Second
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if cmd.Start() != nil {
		return plain.NoDecoder
	}
	err = read(bufio.NewReaderSize(stdout, 64<<10), func() { timer.Reset(c.patience) })
	late := ctx.Err() != nil
	refused := err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF)
	if refused {
		cancel()
	}
	switch exit := cmd.Wait(); {
	case refused && !late, exit == nil:
		return err
	case ctx.Err() != nil:
		return plain.TimedOut
	case bytes.Contains(stderr.last, []byte("Incorrect password")):
		return plain.Password
	case cmd.ProcessState.ExitCode() < 0 || cmd.ProcessState.ExitCode() == goPanic:
		return plain.Crashed
	}
	return plain.Damaged
}

// goPanic is the exit status of a Go program that panics or runs out of memory.
const goPanic = 2

// A tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.last = append(t.last[max(0, len(t.last)-256):], p...)
	return len(p), nil
}
