package mcp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"example.com/cordon"
	"example.com/cordon/internal/event"
)

// A Sandbox is the one lasting sandbox that a server offers, and how to create it. Config.Events is for the user.
type Sandbox struct {
	Config  cordon.Config
	Name    string
	Command cordon.Command
	Options cordon.SandboxOptions
}

// A minder has a sandbox running whenever a tool needs it.
type minder struct {
	Sandbox
	serving context.Context
	notice  func(string, ...any)

	mu     sync.Mutex
	box    *cordon.Sandbox // once it has been seen running
	keeper int             // the process ID of the last one that this server started

	untold atomic.Pointer[string] // what the agent has yet to hear of a new start
}

// mind refuses at once a sandbox that does not fit its settings. It leaves the start, which may be slow, to the background.
func mind(serving context.Context, s Sandbox, notice func(string, ...any)) (*minder, error) {
	s.Options.Tied = true // for a server that is killed
	if _, err := cordon.ReopenSandbox(s.Config, s.Name, s.Command, s.Options); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	m := &minder{Sandbox: s, serving: serving, notice: notice}
	if s.Command.Work != "" {
		notice("The agent works on a copy of %s, in the sandbox %s. To review what it does: cordon changes %[2]s. To keep that: cordon apply %[2]s.", s.Command.Work, s.Name)
	} else {
		notice("The agent works in the sandbox %s. To take files from it: cordon sandbox cp %[1]s:PATH .", s.Name)
	}
	go func() { _ = m.start() }() // which tells the user, and the next tool call tries again
	return m, nil
}

// start creates or starts the sandbox if need be. It checks the settings each time, since the name may have gone to another.
func (m *minder) start() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx := m.serving
	if ctx.Err() != nil {
		return ctx.Err()
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			m.notice("cordon: the sandbox %s cannot be used: %v", m.Name, err)
		}
	}()
	var reopened atomic.Bool // until then, events only repeat how its hosts differ
	cfg := m.Config
	cfg.Events = func(e event.Event) {
		if reopened.Load() {
			m.Config.Events(e)
		}
	}
	box, err := cordon.ReopenSandbox(cfg, m.Name, m.Command, m.Options)
	var news string
	switch {
	case errors.Is(err, fs.ErrNotExist):
		news = "had been removed, and was created afresh: its files and processes are gone"
		box, err = cordon.CreateSandbox(ctx, m.Config, m.Name, m.Command, m.Options)
	case err != nil:
	case box.Info(ctx).State == "running":
		m.box = box
		return nil
	default:
		news = "had stopped, and was started again: its files remain, and its processes are gone"
		reopened.Store(true)
		err = box.Start(ctx)
	}
	if err != nil {
		return err
	}
	if m.box != nil {
		m.untold.Store(&news)
		m.notice("The sandbox %s %s.", m.Name, news)
	}
	info := box.Info(context.WithoutCancel(ctx))
	for _, p := range info.Ports {
		m.notice("Its port %d is at 127.0.0.1:%d.", p.Guest, p.Host)
	}
	m.box, m.keeper = box, info.PID
	return nil
}

// open returns the running sandbox for one tool call, whose notes get its events. If ctx ends first, the start goes on.
func (m *minder) open(ctx context.Context, n *notes) (*cordon.Sandbox, error) {
	started := make(chan error, 1)
	go func() { started <- m.start() }()
	select {
	case err := <-started:
		if err != nil {
			return nil, fmt.Errorf("the sandbox cannot be used, which only the user can mend: %w", err)
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if news := m.untold.Swap(nil); news != nil {
		n.add("the sandbox %s", *news)
	}
	cfg := m.Config
	cfg.Events = func(e event.Event) {
		switch m.Config.Events(e); {
		case e.Allow != "":
			n.add("denied %s: only the user can allow that, with cordon sandbox allow %s", e.Request, m.Name)
		case e.Kind != event.Routine:
			n.add("%s", e.Text)
		}
	}
	return cordon.OpenSandbox(cfg, m.Name)
}

// stop stops the sandbox, unless it was someone else who started it. The serving context has ended.
func (m *minder) stop() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx := context.WithoutCancel(m.serving)
	if m.keeper == 0 || m.box.Info(ctx).PID != m.keeper {
		return nil
	}
	return m.box.Stop(ctx)
}
