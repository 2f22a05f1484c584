package wire

import "io"

// A Call names what the host asks of a lasting guest, on a connection of its own.
//
// Forward carries plain bytes. Any other starts with a Job, whose Command has its
// arguments, and is then a link of its own, with the messages and stdin of any job.
type Call string

// The calls.
const (
	// Forward connects to the guest's own loopback, at the connection's port.
	Forward Call = "forward"
	// Exec runs the command. Its user, folder and environment add to the machine's.
	Exec Call = "exec"
	// Get writes the file or folder at PATH to stdout, in frames.
	Get Call = "get"
	// Put reads frames from stdin, and writes their one entry at PATH, or as NAME in the folder there.
	Put Call = "put"
	// Changes writes those of /work to stdout, in frames. It first names each new folder
	// in a message on stderr, and leaves it out if the next byte of stdin is not 0.
	Changes Call = "changes"
	// Files does the OPERATION on PATH, with an ARGUMENT, as the job's user.
	Files Call = "files"
	// Freeze holds the disk still, from a byte on stdout until the end of stdin.
	Freeze Call = "freeze"
)

// MaxUnwritten is how much a lasting guest lets its commands write ahead of its disk.
const MaxUnwritten = 16 << 20

// ReadJob reads the job that starts a call.
func ReadJob(r io.Reader) (*Job, error) {
	b := make([]byte, Block)
	if _, err := io.ReadFull(r, b); err != nil {
		return nil, err
	}
	size, err := JobSize(b)
	if err != nil {
		return nil, err
	}
	b = append(b, make([]byte, size-Block)...)
	if _, err := io.ReadFull(r, b[Block:]); err != nil {
		return nil, err
	}
	return DecodeJob(b)
}
