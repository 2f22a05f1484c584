// Package vm runs one command in a sealed virtual machine, on any backend.
//
// It believes nothing that the guest says: whatever is read from the stream or
// from a disk that the guest wrote is bounded, and only the host ends a run.
package vm

import (
	"context"
	"io"
	"syscall"
	"time"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/terminal"
)

// A Job is a command and all that it is given.
type Job struct {
	Root   machine.File  // the image
	Inputs []disk.Source // what is at /in and /task
	Filter files.Filter  // which of the caller's files Inputs let in
	Data   []Mount       // as many as the plan has data disks

	// Work is a folder that the command sees as its own, at /work, which is
	// then the default Dir. The folder itself is never written.
	Work files.Handle
	// Egress is the command's only way out. It needs the stream.
	Egress Egress
	// Sinkhole has the guest answer and record network attempts itself.
	Sinkhole bool

	Disk int64 // the room for all that the command writes
	// MaxOutput caps the files in /out, the changes to /work and, where there is no stream, stdout
	// and stderr together.
	MaxOutput int64
	// Salvage is for a command whose files go to its user, and to no other step. A
	// file that is too large or unreadable is left out with a notice, where it would
	// fail the run. With a stream, files keep their times, and a notice tells of
	// any in /out if there is no OutDir.
	Salvage bool

	Command []string
	Env     []string // K=V; the last of a name holds. PATH and HOME have defaults.
	User    string   // USER[:GROUP], as names in the image or numbers; by default root
	Dir     string   // the working folder, made if missing; by default /

	// Stdin needs the stream. A Read that is blocked when the run ends is abandoned.
	Stdin io.Reader
	// Stdout and Stderr may be nil, or the same. Without a stream, they are
	// written once the machine is off. A blocked Write is abandoned if the
	// context ends.
	Stdout, Stderr io.Writer
	// Terminal gives the command one, whose output all goes to Stdout. It
	// needs the stream.
	Terminal *Terminal

	Scratch string // an empty folder for disks, which Run leaves empty
	OutDir  string // where /out is extracted, or "" to leave it
	// WorkOut is a folder that receives the new and changed files and links
	// of /work, except those under a .git.
	WorkOut string
	// GitOut goes with WorkOut, if Work is a repository. Should the command leave
	// another commit checked out, this folder receives the ID of that in HEAD, and
	// the new files of .git/objects in objects. They are not checked.
	GitOut string
	// SaveRoot receives a tar of the root as the command left it, if it exits
	// with 0. The tar is the guest's work, and is not checked.
	SaveRoot io.Writer
	// SaveLayer makes that tar an OCI layer, of only what differs from Root.
	SaveLayer bool
	// Linger is how long the guest has, once the context ends, to stop the
	// command and write its output. It can be asked to only over the stream.
	Linger time.Duration
	// StopSignal is the name or number of the signal that asks the command to
	// stop. Without one, every process gets SIGTERM.
	StopSignal string

	// Lasting has the machine keep its disks, and serve calls in place of running Command.
	Lasting *Lasting
	// Started and Signals are for a Call: the ID of its process, and signals for that.
	Started func(pid int)
	Signals <-chan syscall.Signal

	Notice func(format string, args ...any) // may be nil
}

// An Egress is the host's end of the guest's tunnel.
type Egress interface {
	// Guest returns the configuration of the other end, which the command can read.
	Guest() []byte
	// Serve returns the handler of the guest's connections, until ctx ends.
	Serve(ctx context.Context) link.Handler
}

// A Terminal is the size of the command's terminal, at first and from then on.
type Terminal struct {
	Size    terminal.Size
	Resized <-chan terminal.Size // may be nil
}

// A Mount is a named data disk.
type Mount struct {
	At   string // NAME, in/NAME or /in/NAME, which all mean the last
	File machine.File
}

// A Result is how a command ended. All but the certificate is the guest's own account.
type Result struct {
	// Exit is from 0 to 255, with 126, 127 and 128+signal as a shell has them.
	Exit int
	// OutOfMemory and DiskFull are likely reasons for an Exit other than 0.
	OutOfMemory, DiskFull bool
	// Finished is whether the command ended and its output was collected. With
	// an error, it is true only after lingering.
	Finished bool
	// Partial is whether the host failed while it collected the output, so that only some is there.
	Partial bool
	// Deleted has the slash paths of the files and links that are gone from
	// /work, if the job has a WorkOut.
	Deleted []string
	// Attempts has the sinkhole's notes, not yet escaped.
	Attempts []string
	// Certificate is set if the machine was sealed, even with an error.
	Certificate *seal.Certificate
}
