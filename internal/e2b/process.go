package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"example.com/cordon"
)

// This file is the service process.Process.

// keepAlive is the longest that a stream is silent, for the sake of proxies.
const keepAlive = 20 * time.Second

type (
	// A selector names a command by either of these.
	selector struct {
		PID int64
		Tag string
	}
	terminal struct{ Size struct{ Cols, Rows uint16 } }
	input    struct{ Stdin, Pty []byte }
	// An order is any request about a running command.
	order struct {
		Process selector
		Input   input
		Signal  string
		Pty     *terminal
	}
)

func (t *terminal) size() *cordon.TerminalSize {
	if t == nil {
		return nil
	}
	return &cordon.TerminalSize{Columns: t.Size.Cols, Rows: t.Size.Rows}
}

var errNoCommand = refuse(http.StatusNotFound, "no such command is running")

func (c *call) command(s selector) (*command, error) {
	for _, cmd := range c.life.running() {
		if cmd.pid.Load() == s.PID || s.Tag != "" && cmd.tag == s.Tag {
			return cmd, nil
		}
	}
	return nil, errNoCommand
}

func (c *call) start() error {
	var request struct {
		Process config
		Pty     *terminal
		Tag     string
		Stdin   *bool
	}
	if err := c.receiveOnly(&request); err != nil {
		return err
	}
	if request.Process.Cmd == "" || len(request.Tag) > 256 {
		return invalid("a command needs a program, and its tag can have at most 256 bytes")
	}
	env, err1 := pairs(request.Process.Envs)
	timeout, err2 := c.timeout()
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	p, cmd := c.box.process(c.user, request.Process), newCommand(request.Process, request.Tag)
	p.Env, p.Timeout, cmd.size = append(p.Env, env...), timeout, c.held
	if request.Pty == nil && request.Stdin != nil && !*request.Stdin {
		cmd.closeInput()
	}
	w, end := cmd.watch()
	defer end()
	if err := c.life.run(c.box.vm, cmd, p, request.Pty.size()); err != nil {
		return err
	}
	select {
	case <-cmd.started:
	case <-cmd.done:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	if cmd.pid.Load() != 0 {
		return c.follow(cmd, w)
	}
	if statusOf(cmd.err) == http.StatusNotFound { // its folder, which an SDK would take for the sandbox
		return invalid("%v", cmd.err)
	}
	return cmp.Or(cmd.err, invalid("%s", &cmd.early))
}

func (c *call) attach() error {
	var o order
	if err := c.receiveOnly(&o); err != nil {
		return err
	}
	cmd, err := c.command(o.Process)
	if err != nil {
		return err
	}
	w, end := cmd.watch()
	defer end()
	return c.follow(cmd, w)
}

// follow streams a command's events until it ends.
func (c *call) follow(cmd *command, w *watcher) error {
	tell := func(kind string, event object) error { return c.send(0, object{"event": object{kind: event}}) }
	tick := time.NewTicker(keepAlive)
	defer tick.Stop()
	err := tell("start", object{"pid": cmd.pid.Load()})
	for err == nil {
		select {
		case data := <-w.output:
			err = tell("data", data)
		case <-tick.C:
			err = tell("keepalive", object{})
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-cmd.done:
			if err := cmp.Or(c.life.ctx.Err(), cmd.err); err != nil {
				return err
			}
			end := object{"exitCode": cmd.status, "exited": true, "status": fmt.Sprint("exit status ", cmd.status)}
			if cmd.status != 0 {
				end["error"] = end["status"]
			}
			return cmp.Or(tell("end", end), c.send(endOfStream, object{}))
		}
	}
	return err
}

func (c *call) listCommands(struct{}) (object, error) {
	if err := c.turnToList(); err != nil {
		return nil, err
	}
	all := []object{}
	for _, cmd := range c.life.running() {
		info := object{"pid": cmd.pid.Load(), "config": cmd.config}
		if cmd.tag != "" {
			info["tag"] = cmd.tag
		}
		all = append(all, info)
	}
	return object{"processes": all}, nil
}

// pass gives v to a command, once that takes it.
func pass[T any](c *call, cmd *command, to chan<- T, v T) (object, error) {
	select {
	case to <- v:
		return object{}, nil
	case <-cmd.done:
		return nil, errNoCommand
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

func (c *call) sendInput(o order) (object, error) {
	cmd, err := c.command(o.Process)
	if err != nil {
		return nil, err
	}
	data, stray := o.Input.Stdin, o.Input.Pty
	if cmd.resized != nil {
		data, stray = stray, data
	}
	if len(stray) > 0 {
		return nil, invalid("a command with a terminal takes input as pty, and any other as stdin")
	}
	select {
	case <-cmd.closed: // first, since a reader may not have noticed yet
	default:
		select {
		case cmd.input <- data:
			return object{}, nil
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		case <-cmd.closed:
		}
	}
	return nil, invalid("the command's stdin is closed: to keep it open, start the command with stdin set to true")
}

func (c *call) streamInput() error {
	var to selector
	for {
		var message struct{ Start, Data *order }
		err := c.receive(&message)
		switch {
		case errors.Is(err, io.EOF):
			return cmp.Or(c.send(0, object{}), c.send(endOfStream, object{}))
		case err != nil:
		case message.Start != nil:
			to = message.Start.Process
			_, err = c.command(to)
		case message.Data != nil:
			_, err = c.sendInput(order{Process: to, Input: message.Data.Input})
		}
		if err != nil {
			return err
		}
	}
}

func (c *call) closeStdin(o order) (object, error) {
	cmd, err := c.command(o.Process)
	if err != nil {
		return nil, err
	}
	if cmd.resized != nil {
		return nil, invalid("a terminal has no stdin to close: send it Ctrl-D")
	}
	cmd.closeInput()
	return object{}, nil
}

func (c *call) signal(o order) (object, error) {
	signal, known := map[string]syscall.Signal{"SIGNAL_SIGKILL": 9, "SIGNAL_SIGTERM": 15}[o.Signal]
	if !known {
		return nil, unsupported("the signal %.40q", o.Signal)
	}
	cmd, err := c.command(o.Process)
	if err != nil {
		return nil, err
	}
	return pass(c, cmd, cmd.signals, signal)
}

func (c *call) resize(o order) (object, error) {
	cmd, err := c.command(o.Process)
	if err != nil {
		return nil, err
	}
	if cmd.resized == nil || o.Pty == nil {
		return nil, invalid("only a command with a terminal can be resized, and that needs a size")
	}
	return pass(c, cmd, cmd.resized, *o.Pty.size())
}
