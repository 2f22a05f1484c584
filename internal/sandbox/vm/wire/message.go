package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrProtocol means that the other end sent what it never should.
var ErrProtocol = errors.New("broken protocol")

// A Kind says what a message is. A message is its kind, the length of its body
// in two bytes, little-endian, and the body.
type Kind byte

// The kinds of message.
const (
	Stdout Kind = 'o' // from the guest: what the command wrote
	Stderr Kind = 'e' // likewise
	Exit   Kind = 'x' // from the guest: a Status
	Stop   Kind = 's' // from the host: end the command, by the signal named if any, and write its output
	Close  Kind = 'c' // from the host: nobody reads the output whose Kind is the body
	Clock  Kind = 't' // from the host, before the command starts: the time
	Resize Kind = 'r' // from the host: the terminal's new Size

	Started Kind = 'p' // from a lasting guest: the job or call has begun, with the ID of any process in four bytes
	Signal  Kind = 'k' // from the host: send a call's command the signal whose number is the body
)

const (
	// MaxBody is the most that a message can hold.
	MaxBody = 1<<16 - 1

	headerSize = 3
	maxFailure = 1024
)

// AppendMessage appends a message to b. The body is at most MaxBody bytes.
func AppendMessage(b []byte, kind Kind, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint16(append(b, byte(kind)), uint16(len(body))), body...)
}

// A Reader reads messages, in a fixed amount of memory.
type Reader struct {
	r   io.Reader
	buf [MaxBody]byte
}

// NewReader returns a Reader of the messages in r.
func NewReader(r io.Reader) *Reader { return &Reader{r: r} }

// Next returns the next message, whose body is valid until the next call. The
// caller refuses the kinds that it does not expect.
func (r *Reader) Next() (Kind, []byte, error) {
	if _, err := io.ReadFull(r.r, r.buf[:headerSize]); err != nil {
		return 0, nil, err
	}
	kind, body := Kind(r.buf[0]), r.buf[:binary.LittleEndian.Uint16(r.buf[1:])]
	if _, err := io.ReadFull(r.r, body); err != nil {
		return 0, nil, err
	}
	return kind, body, nil
}

// EncodeClock returns the body of a Clock message.
func EncodeClock(t time.Time) []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(t.UnixNano()))
}

// DecodeClock reads the body of a Clock message.
func DecodeClock(b []byte) (time.Time, bool) {
	if len(b) != 8 {
		return time.Time{}, false
	}
	return time.Unix(0, int64(binary.LittleEndian.Uint64(b))), true
}

// A Size is a terminal's, in characters.
type Size struct{ Columns, Rows uint16 }

// Encode returns the body of a Resize message.
func (s Size) Encode() []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, s.Columns), s.Rows)
}

// DecodeSize reads the body of a Resize message.
func DecodeSize(b []byte) (Size, bool) {
	if len(b) != 4 {
		return Size{}, false
	}
	return Size{binary.LittleEndian.Uint16(b), binary.LittleEndian.Uint16(b[2:])}, true
}

// A Status is how a job ended, by the guest's own account.
type Status struct {
	Exit        uint8  // with the Failure of a call, Linux's number for that error, or 0
	OutOfMemory bool   // the kernel killed a process for want of memory
	DiskFull    bool   // the scratch disk had no room left
	Unclaimed   string // a few of the names in /out, if that is not collected
	Failure     string // why the agent could not do its job, if it could not
}

// Encode returns the body of an Exit message. It cuts long texts short.
func (s Status) Encode() []byte {
	names := s.Unclaimed[:min(len(s.Unclaimed), 0xff)]
	return append([]byte{s.Exit, bit(s.OutOfMemory), bit(s.DiskFull), byte(len(names))}, names+s.Failure[:min(len(s.Failure), maxFailure)]...)
}

// DecodeStatus reads the body of an Exit message.
func DecodeStatus(b []byte) (Status, error) {
	const head = 4
	if len(b) < head || len(b) < head+int(b[3]) || len(b) > head+int(b[3])+maxFailure || b[1] > 1 || b[2] > 1 {
		return Status{}, fmt.Errorf("%w: a malformed exit status", ErrProtocol)
	}
	texts := string(b[head:])
	return Status{Exit: b[0], OutOfMemory: b[1] == 1, DiskFull: b[2] == 1, Unclaimed: texts[:b[3]], Failure: texts[b[3]:]}, nil
}

// What the user is told of a Status.
const (
	OutOfMemory = "the VM ran out of memory, and a process was killed: give it more with --memory (in a contract, memory)"
	DiskFull    = "the VM's disk is full: give it more room with --disk (in a contract, disk)"
)
