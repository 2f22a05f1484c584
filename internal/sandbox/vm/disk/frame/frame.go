// Package frame is the format of a machine's output disk. The guest links it,
// so it uses the standard library only.
//
// A disk is the 12 bytes "cordon-out", 0 and the version, then records:
//
//	kind (1)  len(section) (1)  len(name) (2)  len(content) (8)  section  name  content
//
// Numbers are little-endian. The last record is the End, and without it the disk
// is unfinished. Within a section, each folder comes just before what it holds
// and the names in a folder ascend bytewise, so a reader can prove that no name
// is repeated or lies beneath a link while remembering only one path.
package frame

import "errors"

const (
	magic      = "cordon-out\x00"
	version    = 1
	headerSize = 12
	timeSize   = 8
	endSize    = 5 // of an End's content before its text: the status (4), and whether the disk filled (1)
)

// The sections that every run may have.
const (
	Out    = "out"
	Stdout = "stdout"
	Stderr = "stderr"

	Work     = "work"     // the new and changed files of a working copy
	Commits  = "commits"  // its HEAD, as the ID of a commit, and the new files of its .git/objects
	Deleted  = "deleted"  // a stream of the paths that are gone from it, each ending in 0
	Lone     = "lone"     // one file that was asked for by its path
	Root     = "root"     // a stream: a tar of the root
	Attempts = "attempts" // a stream: the sinkhole's notes, a line each
)

// The limits of the format.
const (
	MaxEntries = 500_000 // files, folders, links and notes on a disk
	MaxDepth   = 128     // names in a path
	MaxPath    = 4095    // bytes in a path, or in a link's target
	MaxName    = 255     // bytes in one name of a path

	maxSections = 16
	maxError    = 4096
	maxChunks   = 1 << 22
)

// A Kind says what a record is.
type Kind byte

// The kinds of record.
const (
	Folder     Kind = 'd'
	File       Kind = 'f'
	Executable Kind = 'x' // a file with its executable bit
	Link       Kind = 'l' // its content is the target
	Chunk      Kind = 'c' // the next bytes of a section that is a stream; it has no name
	Special    Kind = 'p' // a note that a device, pipe or socket was left out
	SetID      Kind = 's' // a note that a file lost its set-user-ID or set-group-ID bit
	TooDeep    Kind = 't' // a note that what lay beyond MaxDepth or MaxPath in a folder was left out
	Ref        Kind = 'g' // a note that a branch, tag or stash was written in a working copy's git folder

	// Only a Writer that salvages has these.
	NoRoom     Kind = 'n' // a note that a file was left out for its size
	Unreadable Kind = 'u' // a note that an entry was left out; it withdraws a file of its name just before
	TooMany    Kind = 'm' // a note that an entry and all later ones were left out, past MaxEntries
	Time       Kind = 'w' // when the file just before was written, in nanoseconds since 1970 (8); it has no name

	end Kind = 'e'
)

func (k Kind) isNote() bool {
	return k == Special || k == SetID || k == TooDeep || k == Ref || k == NoRoom || k == Unreadable || k == TooMany
}

// A Record is one piece of a section.
type Record struct {
	Kind    Kind
	Section string
	Name    string // slash-separated, within the section; any bytes but 0
	Size    int64  // of its content
}

// End closes a disk. Like all that a guest writes, it is not evidence.
type End struct {
	Status int    // the command's exit status
	Error  string // why the agent could not do its job, if it could not
}

var (
	// ErrFull means that the output is too large for the disk, or has too many or too deep entries.
	ErrFull = errors.New("the output is too large")
	// ErrUnfinished means that the guest stopped before it closed the disk.
	ErrUnfinished = errors.New("the machine stopped before it finished its output")
	// ErrMalformed means that the disk breaks the format.
	ErrMalformed = errors.New("the output disk is malformed")
)
