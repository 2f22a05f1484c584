//go:build linux && amd64

package qemu

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const maxMessage = 4 << 20

var errMonitorClosed = errors.New("QEMU closed its monitor")

// A command is a request in the QEMU Machine Protocol.
type command struct {
	Execute   string         `json:"execute"`
	Arguments map[string]any `json:"arguments,omitempty"`
}

// query returns the command for one of seal.QEMUQueries.
func query(name string) command {
	if strings.HasPrefix(name, "info ") {
		return command{"human-monitor-command", map[string]any{"command-line": name}}
	}
	return command{Execute: name}
}

// An event is something that QEMU announces.
type event struct {
	Event string
	Data  struct {
		Status  string // of a migration
		Action  string // taken on a disk error
		Reason  string
		NoSpace bool
	}
}

// A monitor is the host's end of QEMU's control socket. Replies come in the
// order of their commands, so an exchange that is cut short closes it.
type monitor struct {
	socket  *os.File
	replies chan json.RawMessage // closed once the last message is read
	done    chan struct{}        // likewise
	mu      sync.Mutex           // held for an exchange
}

func newMonitor(socket *os.File, onEvent func(event)) *monitor {
	m := &monitor{socket: socket, replies: make(chan json.RawMessage, 64), done: make(chan struct{})}
	go func() {
		defer close(m.done)
		defer close(m.replies)
		readMessages(socket, onEvent, m.replies)
	}()
	return m
}

// readMessages sorts what QEMU says, until it ends, breaks protocol, or says more than was asked.
func readMessages(r io.Reader, onEvent func(event), replies chan<- json.RawMessage) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	for lines.Scan() {
		var message struct {
			event
			QMP *struct{} // the greeting
		}
		switch err := json.Unmarshal(lines.Bytes(), &message); {
		case err != nil:
			return
		case message.Event != "":
			onEvent(message.event)
		case message.QMP == nil:
			select {
			case replies <- bytes.Clone(lines.Bytes()):
			default:
				return
			}
		}
	}
}

// exchange sends all the commands at once, with a file if there is one, and
// returns as many whole replies as came.
func (m *monitor) exchange(ctx context.Context, file *os.File, commands ...command) (replies []json.RawMessage, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.send(file, commands); err != nil {
		return nil, fmt.Errorf("%w: %w", errMonitorClosed, err)
	}
	for range commands {
		select {
		case reply, ok := <-m.replies:
			if !ok {
				return replies, errMonitorClosed
			}
			replies = append(replies, reply)
		case <-ctx.Done():
			m.socket.Close()
			return replies, context.Cause(ctx)
		}
	}
	return replies, nil
}

// send never waits: a batch is far smaller than the socket's buffer.
func (m *monitor) send(file *os.File, commands []command) error {
	var batch bytes.Buffer
	for _, c := range commands {
		if err := json.NewEncoder(&batch).Encode(c); err != nil {
			return err
		}
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	raw, err := m.socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), batch.Bytes(), rights, nil, unix.MSG_NOSIGNAL) })
	return errors.Join(closed, err)
}

// run is exchange for commands that must all succeed. It returns the last one's result.
func (m *monitor) run(ctx context.Context, file *os.File, commands ...command) (json.RawMessage, error) {
	replies, err := m.exchange(ctx, file, commands...)
	var result json.RawMessage
	for i, reply := range replies {
		var r struct {
			Return json.RawMessage
			Error  struct{ Desc string }
		}
		if json.Unmarshal(reply, &r) != nil || r.Return == nil {
			return nil, fmt.Errorf("QEMU refused %s: %.200q", commands[i].Execute, r.Error.Desc)
		}
		result = r.Return
	}
	return result, err
}
