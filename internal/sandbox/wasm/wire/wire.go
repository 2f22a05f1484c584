// Package wire is the protocol between the host and its executor: bounded
// frames over the executor's standard input and output.
//
// The two sides take turns, so neither needs a second goroutine and neither
// can block the other by writing:
//
//	executor  Hello
//	host      [Quick]
//	host      Data... Assemble    executor  Data... Done
//	host      Data... Compile     executor  Data... Done
//	host      Load, raw code      executor  Done
//	host      Export              executor  Data... Done    (components only)
//	host      Env... [Turns] Call executor  (Data | Log | a request)... Done
//
// The requests are Input and HTTP, and each gets one Reply. Fail may take the
// place of Hello or Done. A small call is one write and one read on each side.
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
)

// Version changes with the protocol, Wasmtime or the engine's settings. It is
// part of the key of cached native code.
const Version = 5

// Limits on what crosses the wire.
const (
	MaxData   = 64 << 10 // in one frame
	MaxBinary = 256 << 20
	MaxNative = 1 << 30
)

// MaxFiles is the executor's limit on descriptors.
const MaxFiles = 16

// A Kind says what a frame is, and what its fields mean.
type Kind byte

// The kinds of frame.
const (
	Hello    Kind = iota + 1 // confined; A is Version, B the Landlock ABI
	Data                     // a piece of a source, a binary, compiled code or a result
	Assemble                 // turn the text just sent into a binary
	Compile                  // check the binary just sent and compile it
	Load                     // A bytes of native code follow, unframed; B is the memory limit, Data the kind of task
	Env                      // one NAME=VALUE for the next Call
	Call                     // A is the time limit in ns; B is 1 if Data is all the input
	Log                      // a piece of the task's log
	Input                    // send more input; the Reply's B is 1 with the last of it
	HTTP                     // A is an Op; B is a handle and a size, see PackHTTP
	Reply                    // A is the result of an HTTP operation; after OpWait in turns, B is the time
	Done                     // A is the size of the code, after Load
	Fail                     // A is a Failure, Data a message
	Export                   // Data names the function to call; the answer is a Signature
	Turns                    // the next Call takes turns; A is its time at the start, in ns since 1970
	Release                  // free the last instance, which a call that takes turns leaves to this or the next Call
	Quick                    // only as the first frame: compile or load a program with the quick compiler
)

// A Failure is the executor's account of what went wrong.
type Failure int64

// The failures.
const (
	Broken      Failure = iota // the executor could not do its own part
	Invalid                    // the code is not an acceptable task
	Stale                      // the native code is for another engine or CPU
	Trapped                    // the task trapped
	Exited                     // it exited with a status other than 0
	TimedOut                   // it passed its time limit
	OutOfMemory                // it passed its memory limit
	Capped                     // it passed another cap
)

// A Frame is one message.
type Frame struct {
	Kind Kind
	A, B int64
	Data []byte
}

const headerSize = 1 + 8 + 8 + 4

// A Conn is one end of the wire. It is not safe for concurrent use.
type Conn struct {
	r      *bufio.Reader
	w      *bufio.Writer
	header [headerSize]byte
}

// NewConn returns the end that reads r and writes w.
func NewConn(r io.Reader, w io.Writer) *Conn {
	return &Conn{r: bufio.NewReaderSize(r, headerSize+MaxData), w: bufio.NewWriterSize(w, headerSize+MaxData)}
}

// Queue buffers f, to go out no later than the next Send.
func (c *Conn) Queue(f Frame) error {
	if len(f.Data) > MaxData {
		return fmt.Errorf("a frame of %d bytes is too large", len(f.Data))
	}
	h := append(c.header[:0], byte(f.Kind))
	h = binary.LittleEndian.AppendUint64(h, uint64(f.A))
	h = binary.LittleEndian.AppendUint64(h, uint64(f.B))
	h = binary.LittleEndian.AppendUint32(h, uint32(len(f.Data)))
	if _, err := c.w.Write(h); err != nil {
		return err
	}
	_, err := c.w.Write(f.Data)
	return err
}

// Send writes f and all that is queued.
func (c *Conn) Send(f Frame) error {
	if err := c.Queue(f); err != nil {
		return err
	}
	return c.w.Flush()
}

// Write queues p as Data frames.
func (c *Conn) Write(p []byte) (n int, err error) {
	for n < len(p) {
		piece := p[n:min(n+MaxData, len(p))]
		if err := c.Queue(Frame{Kind: Data, Data: piece}); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

// ReadRaw fills p with the unframed bytes that follow a Load.
func (c *Conn) ReadRaw(p []byte) error {
	_, err := io.ReadFull(c.r, p)
	return err
}

// Receive reads a frame, whose Data is valid until the next Receive. It
// allocates nothing, whatever the other side claims.
func (c *Conn) Receive() (Frame, error) {
	h, err := c.r.Peek(headerSize)
	if err != nil {
		return Frame{}, err
	}
	size := binary.LittleEndian.Uint32(h[17:])
	if size > MaxData {
		return Frame{}, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	b, err := c.r.Peek(headerSize + int(size))
	if err != nil {
		return Frame{}, err
	}
	_, err = c.r.Discard(len(b))
	return Frame{
		Kind: Kind(b[0]),
		A:    int64(binary.LittleEndian.Uint64(b[1:])),
		B:    int64(binary.LittleEndian.Uint64(b[9:])),
		Data: b[headerSize:len(b):len(b)],
	}, err
}
