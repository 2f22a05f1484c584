package cordon

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// Files are the files of a running sandbox, as one of its users may use them. They need no program in its image.
//
// A relative path starts at the sandbox's folder, and ~ is the user's home. Errors can be
// tested for fs.ErrNotExist, fs.ErrExist, fs.ErrPermission and ErrStopped.
type Files struct {
	sandbox *Sandbox
	user    string
}

// A FileInfo is what a sandbox says of a file, a folder or a link. Never use its Path on this machine.
type FileInfo struct {
	Path         string // absolute
	Mode         fs.FileMode
	Size         int64
	Modified     time.Time
	Owner, Group string // a name, or else a number
	Link         string // where a link leads
}

// Files returns the sandbox's files for USER[:GROUP], who owns those that are new. "" is the sandbox's own user.
func (s *Sandbox) Files(user string) Files { return Files{s, user} }

// Read copies a file to w. The sandbox decides how long that is, so w or ctx must set any limit.
func (f Files) Read(ctx context.Context, path string, w io.Writer) error {
	conn, job, err := f.open(wire.Read, path, "-")
	if err == nil {
		job.Stdout = w
		_, err = vm.Call(ctx, conn, job)
	}
	return err
}

// Write makes r the content of a file, and makes the folders above it. It follows a link. A file that
// is there keeps its mode and owner, and stays whole unless r is read to its end without an error.
func (f Files) Write(ctx context.Context, path string, r io.Reader) (FileInfo, error) {
	return f.one(ctx, r, wire.Write, path, "-")
}

// Stat describes what is at path. It does not follow a link there.
func (f Files) Stat(ctx context.Context, path string) (FileInfo, error) {
	return f.one(ctx, nil, wire.Stat, path, "-")
}

// List describes what is in a folder, by name, to a depth of 1 or more. Below the folder it follows no link,
// and does not enter a folder that the user cannot read. More than 100,000 entries or 16 MiB is an error.
func (f Files) List(ctx context.Context, path string, depth int) ([]FileInfo, error) {
	if depth < 1 {
		return nil, fault.Invalid("the depth of a listing is 1 or more, not %d", depth)
	}
	return f.entries(ctx, nil, wire.List, path, strconv.Itoa(depth))
}

// Mkdir makes a folder and those above it. If anything is at path, the error is fs.ErrExist.
func (f Files) Mkdir(ctx context.Context, path string) (FileInfo, error) {
	return f.one(ctx, nil, wire.Mkdir, path, "-")
}

// Move gives a file, folder or link a new path, and makes the folders above that. It replaces a file or an empty folder.
func (f Files) Move(ctx context.Context, from, to string) (FileInfo, error) {
	return f.one(ctx, nil, wire.Move, from, to)
}

// Remove deletes a file, a link, or a folder with all that is in it. If there is none, the error is fs.ErrNotExist.
func (f Files) Remove(ctx context.Context, path string) error {
	_, err := f.entries(ctx, nil, wire.Remove, path, "-")
	return err
}

// open starts a call, which always has three words.
func (f Files) open(words ...string) (io.ReadWriteCloser, vm.Job, error) {
	const maxPath = 4095
	if slices.ContainsFunc(words, func(w string) bool { return w == "" || len(w) > maxPath || strings.Contains(w, "\x00") }) {
		return nil, vm.Job{}, fault.Invalid("a path in a sandbox has 1 to %d bytes, and no NUL", maxPath)
	}
	conn, err := f.sandbox.keeper.Call(wire.Files)
	return conn, vm.Job{Command: words, User: f.user}, err
}

func (f Files) entries(ctx context.Context, stdin io.Reader, words ...string) ([]FileInfo, error) {
	conn, job, err := f.open(words...)
	if err != nil {
		return nil, err
	}
	job.Stdin = stdin
	entries, err := vm.Entries(ctx, conn, job)
	if err != nil {
		return nil, err
	}
	infos := make([]FileInfo, len(entries))
	for i, e := range entries {
		infos[i] = FileInfo(e)
	}
	return infos, nil
}

func (f Files) one(ctx context.Context, stdin io.Reader, words ...string) (FileInfo, error) {
	infos, err := f.entries(ctx, stdin, words...)
	if err != nil {
		return FileInfo{}, err
	}
	if len(infos) != 1 {
		return FileInfo{}, fault.Crash.Errorf("%w: the sandbox described %d files for one", wire.ErrProtocol, len(infos))
	}
	return infos[0], nil
}
