package e2b

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"example.com/cordon"
)

// A config is a command as a client gives it.
type config struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// A command is a process in a sandbox, which outlives the request that started it. None of its
// output is stored: it waits for each client that is watching, and with none the output is dropped.
type command struct {
	config  config
	tag     string
	size    int64         // of the message that they came in
	pid     atomic.Int64  // 0 until it has started
	started chan struct{} // closed then
	signals chan syscall.Signal
	resized chan cordon.TerminalSize // nil without a terminal

	input      chan []byte
	unread     []byte
	closed     chan struct{} // once it takes no more input
	closeInput func()

	mu       sync.Mutex
	watchers []*watcher
	early    excerpt // what the guest said of a command that did not start

	done   chan struct{} // closed once these are set
	status int
	err    error
}

// A watcher is a client's stream of a command's output.
type watcher struct {
	output chan object
	gone   chan struct{}
}

func newCommand(c config, tag string) *command {
	cmd := &command{config: c, tag: tag, started: make(chan struct{}), signals: make(chan syscall.Signal),
		input: make(chan []byte), closed: make(chan struct{}), done: make(chan struct{})}
	cmd.closeInput = sync.OnceFunc(func() { close(cmd.closed) })
	return cmd
}

// begin takes the guest's word that the command has started. Without a process ID it has not.
func (cmd *command) begin(pid int) {
	if pid > 0 && cmd.pid.CompareAndSwap(0, int64(pid)) {
		close(cmd.started)
	}
}

// run starts cmd as p, with a terminal if it has a size.
func (l *life) run(vm *cordon.Sandbox, cmd *command, p cordon.Process, size *cordon.TerminalSize) error {
	ctx, cancel := context.WithCancel(l.ctx)
	if p.Timeout > 0 { // so that a client that has stopped reading cannot hold it past that
		cancel()
		ctx, cancel = context.WithTimeout(l.ctx, p.Timeout)
	}
	p.Signals, p.Started = cmd.signals, cmd.begin
	if size == nil {
		p.Stdin, p.Stdout, p.Stderr = cmd, outlet{ctx, cmd, "stdout"}, outlet{ctx, cmd, "stderr"}
	} else {
		cmd.resized = make(chan cordon.TerminalSize)
		p.Terminal = func() (io.ReadWriter, *cordon.Terminal, error) {
			return outlet{ctx, cmd, "pty"}, &cordon.Terminal{Size: *size, Resized: cmd.resized}, nil
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	held := cmd.size
	for _, other := range l.commands {
		held += other.size
	}
	if len(l.commands) >= maxCommands || held > maxHeld {
		cancel()
		return refuse(http.StatusTooManyRequests, "the sandbox is already running %d commands, and can have %d, with %d MiB of arguments and variables in all",
			len(l.commands), maxCommands, maxHeld>>20)
	}
	l.commands = append(l.commands, cmd)
	go func() {
		defer cancel()
		cmd.status, cmd.err = vm.Exec(ctx, p)
		if ctx.Err() != nil { // some of its output may have been dropped
			cmd.err = cmp.Or(cmd.err, cordon.ErrTimedOut)
		}
		l.mu.Lock()
		l.commands = slices.DeleteFunc(l.commands, func(other *command) bool { return other == cmd })
		l.mu.Unlock()
		cmd.closeInput()
		close(cmd.done)
	}()
	return nil
}

// running returns the commands that have started.
func (l *life) running() []*command {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.commands), func(cmd *command) bool { return cmd.pid.Load() == 0 })
}

// Read yields what clients send to the command.
func (cmd *command) Read(p []byte) (int, error) {
	for len(cmd.unread) == 0 {
		select {
		case cmd.unread = <-cmd.input:
		case <-cmd.closed:
			return 0, io.EOF
		}
	}
	n := copy(p, cmd.unread)
	cmd.unread = cmd.unread[n:]
	return n, nil
}

// watch returns a stream of the output from now on, which the caller must end.
func (cmd *command) watch() (w *watcher, end func()) {
	w = &watcher{make(chan object), make(chan struct{})}
	cmd.mu.Lock()
	defer cmd.mu.Unlock()
	cmd.watchers = append(cmd.watchers, w)
	return w, func() {
		close(w.gone)
		cmd.mu.Lock()
		defer cmd.mu.Unlock()
		cmd.watchers = slices.DeleteFunc(cmd.watchers, func(other *watcher) bool { return other == w })
	}
}

// An outlet is one of a command's outputs, by its name in the protocol.
type outlet struct {
	ctx context.Context
	*command
	name string
}

func (o outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	if o.pid.Load() == 0 {
		defer o.mu.Unlock()
		return o.early.Write(p)
	}
	watchers := slices.Clone(o.watchers)
	o.mu.Unlock()
	data := object{o.name: bytes.Clone(p)}
	for _, w := range watchers {
		select {
		case w.output <- data:
		case <-w.gone:
		case <-o.ctx.Done():
		}
	}
	return len(p), nil
}
