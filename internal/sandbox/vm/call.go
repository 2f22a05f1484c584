package vm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/text"
)

// Call has a lasting guest do what conn was opened for, and closes conn. Of the job, it
// uses the command and its stdio, as Exec does. If conn is lost, the guest kills the command.
func Call(ctx context.Context, conn io.ReadWriteCloser, job Job) (Result, error) {
	r := newCall(job)
	return r.attend(ctx, func(ctx context.Context) error { return r.call(ctx, conn) })
}

func newCall(job Job) *run {
	if job.Notice == nil {
		job.Notice = func(string, ...any) {}
	}
	if job.Started == nil {
		job.Started = func(int) {}
	}
	if job.Command == nil { // a job has at least one word
		job.Command = []string{""}
	}
	return &run{Job: job, stream: true, disks: new(disks)}
}

var errCallCut = fault.Crash.Errorf("the sandbox stopped, or hung up, before it had answered: see cordon sandbox list")

func (r *run) call(ctx context.Context, conn io.ReadWriteCloser) error {
	defer conn.Close()
	order := r.order(true)
	order.Time, order.Salvage, order.OutSize = time.Now(), r.MaxOutput, r.disks.outSize
	head, err := order.Encode()
	if err != nil {
		return fault.Invalid("%w", err)
	}
	unwatch := context.AfterFunc(ctx, func() { conn.Close() })
	_, err = conn.Write(head)
	if unwatch(); err != nil {
		return errCallCut
	}
	guest := link.Host(conn, nil)
	defer guest.Close()
	status, err := r.converse(ctx, guest, nil)
	switch {
	case errors.Is(err, errCut):
		return errCallCut
	case err != nil:
		return err
	case status.Failure != "":
		return fault.Invalid("%w", callFailure{status})
	}
	return r.conclude(status)
}

// A callFailure is what a guest says of a call that it could not do. It can be tested for fs.ErrNotExist and the like.
type callFailure struct{ status wire.Status }

func (f callFailure) Error() string { return "in the sandbox: " + text.Escape(f.status.Failure) }
func (f callFailure) Unwrap() error { return syscall.Errno(f.status.Exit) }

// What a guest's description of its files can make the host hold.
const (
	maxListing = 16 << 20
	maxEntries = 100_000
)

// Entries is Call, for an operation on files that answers with entries.
func Entries(ctx context.Context, conn io.ReadWriteCloser, job Job) ([]wire.Entry, error) {
	tooLong := fault.Cap.Errorf("the listing has over %d entries or %s: list a smaller folder, or to less depth", maxEntries, text.Size(maxListing))
	var listing strings.Builder
	job.Stdout = writerFunc(func(p []byte) (int, error) {
		if listing.Len()+len(p) > maxListing {
			return 0, tooLong
		}
		return listing.Write(p)
	})
	if _, err := Call(ctx, conn, job); err != nil {
		return nil, err
	}
	if wire.CountEntries(listing.String()) > maxEntries {
		return nil, tooLong
	}
	entries, err := wire.DecodeEntries(listing.String())
	if err != nil {
		return nil, streamError(err)
	}
	return entries, nil
}

// collect takes the frames of a call as an output disk, in r.Scratch, and extracts that.
func (r *run) collect(ctx context.Context, conn io.ReadWriteCloser) (Result, error) {
	defer conn.Close()
	d := r.disks
	d.dir, d.outSize, r.Salvage = r.Scratch, min(r.MaxOutput, maxOutput)+framing, true
	defer d.discard(nil)
	var err error
	if d.out, err = d.create(wire.OutDisk); err != nil {
		return Result{}, err
	}
	room := d.outSize
	r.Stdout = writerFunc(func(p []byte) (int, error) {
		if room -= int64(len(p)); room < 0 {
			return 0, fault.Cap.Errorf("it is larger than its limit of %s", text.Size(r.MaxOutput))
		}
		return d.out.Write(p)
	})
	return r.attend(ctx, func(ctx context.Context) error {
		if err := r.call(ctx, conn); err != nil {
			return err
		}
		status, err := r.extract(ctx, d, wire.Status{})
		return cmp.Or(err, r.conclude(status))
	})
}

// Changes fills job's WorkOut and GitOut from a call for them. The guest leaves out the new folders that ignores names.
func Changes(ctx context.Context, conn io.ReadWriteCloser, job Job, ignores func(folder string) bool) (Result, error) {
	answers, answer := io.Pipe()
	defer answers.Close()
	job.Stdin, job.Stderr = answers, writerFunc(func(folder []byte) (int, error) {
		verdict := []byte{0}
		if name := string(folder); frame.Fits(name) && ignores(name) {
			verdict[0] = 1
		}
		return answer.Write(verdict)
	})
	defer answer.Close() // first, so that its reader sees an end and no error
	return newCall(job).collect(ctx, conn)
}

// Get fetches the file or folder at source into job.Scratch, as name, and returns its path there.
func Get(ctx context.Context, conn io.ReadWriteCloser, job Job, source, name string) (string, error) {
	job.Command, job.OutDir = []string{source}, filepath.Join(job.Scratch, "folder")
	r := newCall(job)
	r.loneDir = filepath.Join(job.Scratch, "file")
	if _, err := r.collect(ctx, conn); err != nil {
		return "", err
	}
	found, named := job.OutDir, filepath.Join(job.Scratch, "named", name)
	if lone, _ := os.ReadDir(r.loneDir); len(lone) == 1 && lone[0].Type().IsRegular() {
		found = filepath.Join(r.loneDir, lone[0].Name())
	} else if len(lone) > 0 {
		return "", fault.Crash.Errorf("%w: it is not one file", frame.ErrMalformed)
	}
	return named, errors.Join(os.Mkdir(filepath.Dir(named), 0o700), os.Rename(found, named))
}

// Put copies what filter lets in of source to target in the guest, or as name into the folder there.
func Put(ctx context.Context, conn io.ReadWriteCloser, filter files.Filter, source files.Handle, target, name string) error {
	frames, w := io.Pipe()
	defer frames.Close()
	go func() { w.CloseWithError(writeFrames(ctx, w, filter, source)) }()
	_, err := Call(ctx, conn, Job{Command: []string{target, name}, Stdin: frames})
	return err
}

// writeFrames writes source as the one entry of a section, under a name that the guest replaces.
func writeFrames(ctx context.Context, w io.Writer, filter files.Filter, source files.Handle) error {
	const top = "top"
	out := frame.NewWriter(w, math.MaxInt64)
	info, err := os.Stat(source.Path())
	if err == nil && info.IsDir() {
		err = out.Add(frame.Record{Kind: frame.Folder, Section: frame.Out, Name: top}, nil)
	}
	if err != nil {
		return err
	}
	err = filter.Walk(ctx, source, func(e files.Entry) error {
		record := frame.Record{Kind: frame.File, Section: frame.Out, Name: path.Join(top, e.Name), Size: e.Size}
		switch {
		case e.Mode.IsDir():
			record.Kind = frame.Folder
			return out.Add(record, nil)
		case e.Link != "":
			record.Kind, record.Size = frame.Link, int64(len(e.Link))
			return out.Add(record, strings.NewReader(e.Link))
		case e.Mode&0o111 != 0:
			record.Kind = frame.Executable
		}
		f, err := e.Open()
		if err != nil {
			return err
		}
		defer f.Close()
		return out.Add(record, f)
	})
	if err != nil {
		return err
	}
	return out.Close(frame.End{})
}
