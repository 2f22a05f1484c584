package disk

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/text"
)

// A Target is where a section goes. Either Dir or Writer is set.
type Target struct {
	Dir    string    // for files: a folder, which is made if need be
	Writer io.Writer // for a stream

	Limit  int64  // if not 0, a limit of its own, in place of the shared one
	Forbid string // a name that none of its paths may hold, in any case
	Times  bool   // whether the guest may date its files
}

// Extract copies each section of an output disk of size bytes to its target.
// The machine must be off. All of the disk is checked first, so nothing is
// written if it is malformed or unfinished, has a section that is not in into,
// or holds more than limit bytes. Nothing in a target is replaced.
//
// If the host's disk fills, it writes what still fits, and the streams, before it fails.
//
// What cannot be delivered safely is dropped and told to notice, which may be
// nil, in words that quote the guest. The guest wrote the End too: the
// caller must look at its Error.
func Extract(ctx context.Context, r io.ReaderAt, size, limit int64, into map[string]Target, notice func(string, ...any)) (frame.End, error) {
	used := map[string]int64{} // by section, or under "" for the shared limit
	_, err := each(ctx, frame.NewReader(r, size), func(record frame.Record, _ io.Reader) error {
		to := into[record.Section]
		if record.Kind == frame.Chunk && to.Writer == nil || record.Kind != frame.Chunk && to.Dir == "" || record.Kind == frame.Time && !to.Times {
			return fault.Crash.Errorf("the output disk has a section %.40q that was not asked for, or not in that form", record.Section)
		}
		for name := range strings.SplitSeq(record.Name, "/") {
			if to.Forbid != "" && strings.EqualFold(name, to.Forbid) {
				return fault.Crash.Errorf("the output disk has %.80q, and nothing named %s was asked for", record.Name, to.Forbid)
			}
		}
		if record.Kind == frame.Time {
			return nil
		}
		account, limit := "", limit
		if to.Limit != 0 {
			account, limit = record.Section, to.Limit
		}
		if used[account] += record.Size; used[account] > limit {
			return fault.Cap.Errorf("the output is larger than its limit of %s", text.Size(limit))
		}
		return nil
	})
	if err != nil {
		return frame.End{}, hostError(err, "")
	}

	x := extraction{into: into, open: map[string][]*os.Root{}, buffer: make([]byte, 256<<10), notes: map[string]*note{}}
	defer x.close()
	for section, to := range into {
		if err := x.begin(section, to.Dir); err != nil {
			return frame.End{}, hostError(err, to.Dir)
		}
	}
	var full error
	end, err := each(ctx, frame.NewReader(r, size), func(record frame.Record, content io.Reader) error {
		if x.unmade != "" && strings.HasPrefix(record.Section+"/"+record.Name, x.unmade) {
			return nil
		}
		err := x.record(record, content)
		if err == nil {
			return nil
		}
		err = fmt.Errorf("cannot write %.200q: %w", path.Join(record.Section, record.Name), err)
		err = hostError(err, cmp.Or(into[record.Section].Dir, record.Section))
		if !isFull(err) || record.Kind == frame.Chunk {
			return err
		}
		x.note(hostFull, record.Name)
		full, x.unmade = cmp.Or(full, err), record.Section+"/"+record.Name+"/"
		return nil
	})
	for _, what := range []string{leavingLinks, barredLinks, specials, tooDeep, refs, noRoom, unreadable, tooMany, hostFull, setIDs, renamed} {
		if n := x.notes[what]; n != nil && notice != nil {
			notice("%s: %s", what, n)
		}
	}
	return end, cmp.Or(err, full)
}

// each visits the records of a disk.
func each(ctx context.Context, r *frame.Reader, visit func(frame.Record, io.Reader) error) (frame.End, error) {
	for ctx.Err() == nil {
		record, err := r.Next()
		switch {
		case err == nil:
			err = visit(record, interruptible{ctx, r})
		case errors.Is(err, io.EOF):
			return r.End(), nil
		case errors.Is(err, frame.ErrFull):
			err = fault.Cap.Errorf("%w", err)
		case errors.Is(err, frame.ErrMalformed), errors.Is(err, frame.ErrUnfinished):
			err = fault.Crash.Errorf("%w", err)
		}
		if err != nil {
			return frame.End{}, err
		}
	}
	return frame.End{}, hostError(ctx.Err(), "")
}

const (
	leavingLinks = "left out of the output, links that lead out of it"
	barredLinks  = "left out of the output, links, which Windows allows only in Developer Mode"
	specials     = "left out of the output, devices, pipes or sockets"
	tooDeep      = "left out of the output, paths too deep or too long, in"
	refs         = "only what the command left checked out comes back, and not its commits in"
	noRoom       = "warning: left out of the output, files too large for --disk once holes are filled and hard links are copies"
	unreadable   = "warning: left out of the output, paths that could not be read"
	tooMany      = "warning: left out of the output, which has too many files, all from this one on"
	hostFull     = "warning: left out of the output, what the host's disk had no room for"
	setIDs       = "delivered without their set-id bits"
	renamed      = "renamed, because the name is taken or this system cannot hold it"
)

// noted has the text for each kind of note that a disk can have.
var noted = map[frame.Kind]string{
	frame.Special: specials, frame.TooDeep: tooDeep, frame.SetID: setIDs, frame.Ref: refs,
	frame.NoRoom: noRoom, frame.Unreadable: unreadable, frame.TooMany: tooMany,
}

// A note names the first few paths that had one kind of problem, and counts the rest.
type note struct {
	names []string
	more  int
}

func (n *note) String() string {
	if n.more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(n.names, ", "), n.more)
	}
	return text.List(n.names)
}

type extraction struct {
	into   map[string]Target
	open   map[string][]*os.Root // by section, the folders from its target down to its last entry
	names  files.Namer
	buffer []byte
	notes  map[string]*note
	last   placed // the record just before, if it was a file that was written
	unmade string // the start of the paths beneath the last entry that found no room
}

// A placed file is at name in dir.
type placed struct {
	frame.Record
	dir  *os.Root
	name string
}

func (x *extraction) begin(section, dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err == nil {
		x.open[section] = []*os.Root{root}
	}
	return err
}

// leave closes all but the first depth folders of a section.
func (x *extraction) leave(section string, depth int) {
	for _, root := range x.open[section][depth:] {
		root.Close()
	}
	x.open[section] = x.open[section][:depth]
}

func (x *extraction) close() {
	for section := range x.open {
		x.leave(section, 0)
	}
}

func (x *extraction) note(what, name string) {
	n := cmp.Or(x.notes[what], new(note))
	if x.notes[what] = n; len(n.names) < 10 {
		n.names = append(n.names, text.Escape(fmt.Sprintf("%.200s", name)))
	} else {
		n.more++
	}
}

func (x *extraction) record(r frame.Record, content io.Reader) error {
	last := x.last
	x.last = placed{}
	if what := noted[r.Kind]; what != "" {
		switch {
		case r.Section == frame.Work && r.Kind != frame.Ref: // or it would be taken for a path in /out
			x.note(what, "/work/"+r.Name)
		case r.Section == frame.Commits:
			x.note(what, "/work/.git/"+r.Name)
		default:
			x.note(what, r.Name)
		}
		if r.Kind == frame.Unreadable && r.Section == last.Section && r.Name == last.Name {
			return last.dir.Remove(last.name) // it is partly zeros
		}
		return nil
	}
	switch r.Kind {
	case frame.Chunk:
		_, err := io.CopyBuffer(struct{ io.Writer }{x.into[r.Section].Writer}, content, x.buffer)
		return err
	case frame.Time:
		var nanoseconds int64
		if err := binary.Read(content, le, &nanoseconds); err != nil || last.dir == nil {
			return err
		}
		_ = last.dir.Chtimes(last.name, time.Time{}, time.Unix(0, nanoseconds)) // the file matters more than its time
		return nil
	}
	// The Reader has proved that the entry's folder is the one open at this depth.
	depth := strings.Count(r.Name, "/")
	x.leave(r.Section, depth+1)
	dir := x.open[r.Section][depth]
	create := func(name string) error { return x.file(dir, name, r.Kind, content) }
	switch r.Kind {
	case frame.Folder:
		create = func(name string) error { return dir.Mkdir(name, 0o755) }
	case frame.Link:
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		if !files.LinkStaysInside(r.Name, string(target)) {
			x.note(leavingLinks, r.Name)
			return nil
		}
		create = func(name string) error { return dir.Symlink(filepath.FromSlash(string(target)), name) }
	}
	above, want := path.Split(r.Name)
	name, err := x.names.Place(above, want, create)
	if r.Kind == frame.Link && mayNotLink(err) {
		x.note(barredLinks, r.Name)
		return nil
	}
	if err == nil && name != want {
		x.note(renamed, r.Name+" to "+name)
	}
	if err == nil && (r.Kind == frame.File || r.Kind == frame.Executable) {
		x.last = placed{r, dir, name}
	}
	if err != nil || r.Kind != frame.Folder {
		return err
	}
	if dir, err = dir.OpenRoot(name); err == nil {
		x.open[r.Section] = append(x.open[r.Section], dir)
	}
	return err
}

func (x *extraction) file(dir *os.Root, name string, kind frame.Kind, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if kind == frame.Executable {
		mode = 0o755
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, x.buffer)
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = dir.Remove(name) // half a file is worse than none
	}
	return err
}
