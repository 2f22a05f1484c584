// Package wire is what the host and the agent in a guest say to each other.
//
// The job disk holds a [Job]. If the machine has a stream, package link divides
// it into messages, the command's stdin and the guest's connections. The messages
// are Clock, Resize, Close and Stop from the host; Stdout, Stderr and last of all
// Exit from the guest. Without a stream, stdout, stderr and the exit status are on the
// output disk, with the files.
//
// The guest of a lasting job runs no command of its own. It sends Started, and then
// serves calls: connections that the host opens, each named for what it asks.
//
// The guest links this package, and under emulation pays for each instruction
// that it runs for the first time, so nothing here uses reflection.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// Port is the name of the serial port that carries the stream.
	Port = "cordon"
	// Block is the unit of the job disk, whose first is blank until there is a job.
	Block = 4096
	// MaxJob is the largest job disk. Linux allows a command about as much.
	MaxJob = 2 << 20

	// Git is the name, in any case, beneath which no change to /work is collected.
	Git = ".git"

	magic = "cordon-job\x00\x08" // the last byte is the version
)

// A Job is all that the agent must know. A guest may be restored from a
// template, so it can trust neither its clock, nor its random numbers, nor the
// sizes of its disks.
type Job struct {
	Time time.Time
	Seed [32]byte

	Stream  bool          // whether the host is on the stream
	Stdin   bool          // whether stdin comes over it
	Inputs  bool          // whether the input disk holds anything
	Collect bool          // whether /out goes on the output disk
	OutSize int64         // of the output disk
	Salvage int64         // if not 0, the limit on output, to keep to by leaving files out
	Grace   time.Duration // after Stop, from SIGTERM to SIGKILL

	Work     bool // whether the input disk has a folder for /work
	Changes  bool // whether the changes to it go on the output disk
	SaveRoot bool // whether the root does, after an exit status of 0

	SaveLayer bool // whether SaveRoot wants only what differs from the image
	Lasting   bool // whether the scratch disk outlives the machine, which serves calls until Stop

	Terminal bool // whether the command has one
	Size     Size // of the terminal, at first

	Egress   bool   // whether the guest may open connections on the stream
	Sinkhole bool   // whether the guest answers and notes network attempts itself
	Tunnel   []byte // its configuration

	User, Dir    string
	Command, Env []string
	Data         []string // the folder in /in of each data disk

	Marks []Mark // of each disk after this one, in the order that a plan takes them
}

// fixed is the size of a job's magic, size, seed, four numbers, twelve flags,
// terminal size, and the lengths of the tunnel's configuration and of the marks.
const fixed = len(magic) + 4 + 32 + 4*8 + 12 + 4 + 4 + 4

const markSize = 8 + 4

var errJob = errors.New("the job disk is malformed")

// HasFiles reports whether the output disk is written even with a stream.
func (j *Job) HasFiles() bool { return j.Collect || j.Changes || j.SaveRoot }

func (j *Job) flags() []*bool {
	return []*bool{&j.Stream, &j.Stdin, &j.Inputs, &j.Collect, &j.Work, &j.Changes, &j.SaveRoot, &j.Terminal, &j.Egress, &j.Sinkhole, &j.SaveLayer, &j.Lasting}
}

func (j *Job) lists() []*[]string { return []*[]string{&j.Command, &j.Env, &j.Data} }

// Encode returns the job disk: the fixed fields, the tunnel's configuration, the
// marks, then each list as a count and strings that end in NUL, padded to whole blocks.
func (j *Job) Encode() ([]byte, error) {
	le := binary.LittleEndian
	b := append(le.AppendUint32([]byte(magic), 0), j.Seed[:]...)
	for _, n := range []int64{j.Time.UnixNano(), j.OutSize, int64(j.Grace), j.Salvage} {
		b = le.AppendUint64(b, uint64(n))
	}
	for _, flag := range j.flags() {
		b = append(b, bit(*flag))
	}
	b = le.AppendUint32(append(b, j.Size.Encode()...), uint32(len(j.Tunnel)))
	b = append(le.AppendUint32(b, uint32(len(j.Marks))), j.Tunnel...)
	for _, m := range j.Marks {
		b = le.AppendUint32(le.AppendUint64(b, uint64(m.Span)), m.Sum)
	}
	for _, list := range append(j.lists(), &[]string{j.User, j.Dir}) {
		b = le.AppendUint32(b, uint32(len(*list)))
		for _, s := range *list {
			if strings.Contains(s, "\x00") {
				return nil, errors.New("a command, its environment and its folder cannot hold a NUL byte")
			}
			b = append(append(b, s...), 0)
		}
	}
	if len(b) > MaxJob {
		return nil, fmt.Errorf("the command and its environment are over %d MiB: pass that much in a file", MaxJob>>20)
	}
	b = append(b, make([]byte, -len(b)&(Block-1))...)
	le.PutUint32(b[len(magic):], uint32(len(b)))
	return b, nil
}

// JobSize returns the size of the job disk that starts with head.
func JobSize(head []byte) (int, error) {
	if len(head) < fixed || string(head[:len(magic)]) != magic {
		return 0, errors.New("the job is not for this version of cordon-guest")
	}
	size := binary.LittleEndian.Uint32(head[len(magic):])
	if size == 0 || size > MaxJob || size%Block != 0 {
		return 0, errJob
	}
	return int(size), nil
}

// DecodeJob reads a job disk.
func DecodeJob(b []byte) (*Job, error) {
	if size, err := JobSize(b); err != nil {
		return nil, err
	} else if size != len(b) {
		return nil, errJob
	}
	le := binary.LittleEndian
	j := &Job{}
	b = b[len(magic)+4:]
	b = b[copy(j.Seed[:], b):]
	j.Time = time.Unix(0, int64(le.Uint64(b)))
	j.OutSize = int64(le.Uint64(b[8:]))
	j.Grace = time.Duration(le.Uint64(b[16:]))
	j.Salvage = int64(le.Uint64(b[24:]))
	b = b[32:]
	for _, flag := range j.flags() {
		*flag, b = b[0] != 0, b[1:]
	}
	j.Size, _ = DecodeSize(b[:4])
	length, marks, b := le.Uint32(b[4:]), le.Uint32(b[8:]), b[12:]
	if uint64(length)+uint64(marks)*markSize > uint64(len(b)) {
		return nil, errJob
	}
	j.Tunnel, b = append(j.Tunnel, b[:length]...), b[length:]
	for range marks {
		j.Marks, b = append(j.Marks, Mark{int64(le.Uint64(b)), le.Uint32(b[8:])}), b[markSize:]
	}
	var last []string
	rest := string(b)
	for _, list := range append(j.lists(), &last) {
		if len(rest) < 4 {
			return nil, errJob
		}
		count := le.Uint32([]byte(rest[:4]))
		rest = rest[4:]
		for range count {
			s, after, ok := strings.Cut(rest, "\x00")
			if !ok {
				return nil, errJob
			}
			*list, rest = append(*list, s), after
		}
	}
	if len(last) != 2 || len(j.Command) == 0 {
		return nil, errJob
	}
	j.User, j.Dir = last[0], last[1]
	return j, nil
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// The names of a machine's disks, by which its guest finds them. Named data
// disks follow, as DataDisk+"0", DataDisk+"1", ...
const (
	JobDisk     = "job"     // read-only: what to run. The agent waits until it is there.
	RootDisk    = "root"    // read-only: the image, as ext4
	InDisk      = "in"      // read-only: /in and /task, as ext4
	ScratchDisk = "scratch" // writable: the overlay, as ext4
	OutDisk     = "out"     // writable: the output, in frames
	DataDisk    = "data"    // read-only, as ext4
)
