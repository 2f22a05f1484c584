// Package keeper is the process that owns a running sandbox, and the way to reach it.
//
// A keeper has the sandbox's VM, egress and secrets, and listens on a socket in the
// sandbox's folder. It runs one run.Lasting through the pipeline. It joins a client to
// the guest and does not read what passes, so each client checks the guest for itself.
package keeper

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// Orders are what a keeper is started with.
type Orders struct {
	Home, Cache, Bin, Name string
	Journal                bool
	Ref                    string // the caller's, for the log
	// Tied has it stop when the process that started it ends.
	Tied bool
	// Visit is for reading a stopped sandbox. It then has no network or ports, and only its starter calls it.
	Visit bool
}

func (o Orders) socket() string {
	if o.Visit {
		return "visit.sock"
	}
	return "keeper.sock"
}

// A request starts a connection to a keeper. With none of its first fields, it asks for the Status.
type request struct {
	Call   wire.Call `json:",omitempty"` // join the connection to the guest
	Watch  bool      `json:",omitempty"` // send events, until the client half closes or the sandbox stops
	Reload bool      `json:",omitempty"` // allow the hosts of the record
	Stop   *vm.Stop  `json:",omitempty"`

	Command []string `json:",omitempty"` // with Watch, for the log
	Narrow  bool     `json:",omitempty"` // with Reload: if that fails, allow none
}

// A reply is an event, or else the last of its connection.
type reply struct {
	Event   *event.Event `json:",omitempty"`
	Status  Status
	Failure string `json:",omitempty"`
	Class   string `json:",omitempty"`
}

// A Status describes a running sandbox.
type Status struct {
	PID   int
	Run   string
	Ports []lasting.Port
	// Stopped is why it no longer runs, in the last reply of all.
	Stopped string `json:",omitempty"`
}

var classes = map[string]struct {
	is   error
	make func(string, ...any) error
}{"invalid": {fault.ErrInvalid, fault.Invalid}, "refused": {fault.ErrRefused, fault.Refused}}

func failure(err error) (r reply) {
	if err != nil {
		r.Failure = err.Error()
	}
	for name, class := range classes {
		if errors.Is(err, class.is) {
			r.Class = name
		}
	}
	return r
}

func (r reply) err() error {
	if class, ok := classes[r.Class]; ok {
		return class.make("%s", r.Failure)
	} else if r.Failure != "" {
		return errors.New(r.Failure)
	}
	return nil
}

// send writes a length and then JSON, so that receive reads nothing of what follows.
func send(w io.Writer, message any) error {
	data, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

func receive(r io.Reader, message any) error {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(r, min(int64(binary.LittleEndian.Uint32(size[:])), 16<<20)))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, message)
}

var errGone = errors.New("its keeper ended without a word, as if killed")

// await passes on events, and returns what the last reply says.
func await(r io.Reader, events event.Sink) (Status, error) {
	for {
		var next reply
		if receive(r, &next) != nil {
			return Status{}, errGone
		}
		if next.Event == nil {
			return next.Status, next.err()
		}
		events.Send(*next.Event)
	}
}
