package worktree

import (
	"errors"
	"os"
	"path"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

// A respeller keeps the guest's paths apart from those that the filesystem
// takes for them, as it may take Src for src. A change must have the spelling
// that the folder has, unless the run also removed all that has the other.
type respeller struct {
	root    *os.Root
	names   *files.Speller
	leaving map[string]bool // the old files
	written map[string]bool // the new files, and the folders above them
	cleared map[string]bool // the folders in moves
	moves   []move          // of folders that make way for another spelling
}

func newRespeller(root *os.Root, names *files.Speller, changes []change, leaving map[string]bool) *respeller {
	r := &respeller{root: root, names: names, leaving: leaving, written: map[string]bool{}, cleared: map[string]bool{}}
	for _, ch := range changes {
		for at := string(ch.Path); ch.New.present() && at != "."; at = path.Dir(at) {
			r.written[at] = true
		}
	}
	return r
}

// check returns the part of the change's path, if any, that is not there but
// would seem to be. It will be free once the old files and r.moves are out.
func (r *respeller) check(ch change) (string, error) {
	at := "."
	for part := range strings.SplitSeq(string(ch.Path), "/") {
		at = path.Join(at, part)
		switch found, err := r.names.Spell(at); {
		case absent(err):
			return "", nil
		case err != nil:
			return "", err
		case found != at && ch.Old.present():
			return "", errStale(string(ch.Path))
		case found != at:
			return at, r.makeWay(found, at)
		case !r.isFolder(at):
			return "", nil
		}
	}
	return "", nil
}

func (r *respeller) makeWay(found, wanted string) error {
	clash := fault.Refused("this filesystem takes %s for %s, which is to stay; move that away, or merge with: cordon changes RUN | git apply --reject", wanted, found)
	switch {
	case r.written[found]:
		return clash
	case r.leaving[found] || r.cleared[found]:
		return nil
	case !r.isFolder(found):
		return clash
	}
	if err := checkEmpty(r.root, found, r.leaving); errors.Is(err, fault.ErrRefused) {
		return clash
	} else if err != nil {
		return err
	}
	r.cleared[found] = true
	r.moves = append(r.moves, move{Path: rawPath(found), Is: state{Mode: modeFolder}})
	return nil
}

func (r *respeller) isFolder(name string) bool {
	info, err := r.root.Lstat(name)
	return err == nil && modeOf(info.Mode()) == modeFolder
}
