package worktree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
)

// A mode is a kind of file, as git writes it.
type mode string

const (
	modeFile    mode = "100644"
	modeProgram mode = "100755"
	modeLink    mode = "120000"
	modeFolder  mode = "040000"
	modeOther   mode = "other"
)

func modeOf(m fs.FileMode) mode {
	switch {
	case m.IsDir():
		return modeFolder
	case m.Type() == fs.ModeSymlink:
		return modeLink
	case !m.IsRegular():
		return modeOther
	case m&0o111 != 0:
		return modeProgram
	}
	return modeFile
}

// A state is what is at a path. The zero value is nothing. A link's content is its target.
type state struct {
	Mode   mode          `json:"mode"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
}

func (s state) present() bool { return s.Mode != "" }

func (s state) hasContent() bool {
	return s.Mode == modeFile || s.Mode == modeProgram || s.Mode == modeLink
}

// A change takes one file or link from one state to another.
type change struct {
	Path rawPath `json:"path"`
	Old  state   `json:"old,omitzero"`
	New  state   `json:"new,omitzero"`
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// openContent returns the state of name without its digest, and its content.
func openContent(root *os.Root, name string) (state, io.ReadCloser, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return state{}, nil, err
	}
	s, target := state{Mode: modeOf(info.Mode())}, ""
	if info.Mode().IsRegular() {
		s.Size = info.Size()
		f, err := root.Open(name)
		return s, f, err
	}
	if s.Mode == modeLink {
		target, err = root.Readlink(name)
		s.Size = int64(len(target))
	}
	return s, io.NopCloser(strings.NewReader(filepath.ToSlash(target))), err
}

func stateOf(root *os.Root, name string) (state, error) {
	s, content, err := openContent(root, name)
	if absent(err) {
		return state{}, nil
	}
	if err != nil {
		return s, err
	}
	defer content.Close()
	if s.hasContent() {
		s.Digest, err = digest.Read(content)
	}
	return s, err
}

// A Summary counts the changes of a run.
type Summary struct {
	Run, Dir                 string
	Added, Modified, Deleted int
	// Active are new or modified files that tools on the host may run by themselves.
	Active []string
	// Commits counts those that are kept for Store.Branch.
	Commits int
}

// Empty reports whether no file changed.
func (s Summary) Empty() bool { return s.Added+s.Modified+s.Deleted == 0 }

// String gives the counts: "3 files changed (1 added, 2 modified, 0 deleted)".
func (s Summary) String() string {
	if s.Empty() {
		return "no changes"
	}
	return fmt.Sprintf("%s changed (%d added, %d modified, %d deleted)", text.Count(s.Added+s.Modified+s.Deleted, "file"), s.Added, s.Modified, s.Deleted)
}
