// Package e2b serves Cordon's sandboxes by the protocol of E2B's SDKs. Control is REST. Commands and most
// file calls use the Connect protocol with JSON, and a file's content uses /files. See docs/reference/e2b.md.
package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
)

// A Config is all the authority that a Server has.
type Config struct {
	Cordon    cordon.Config
	Templates []Template // the first is also "base"
	Warm      int        // how many unused sandboxes of each template to keep ready
	Notice    func(format string, args ...any)
}

// A Server owns the sandboxes that its clients create. They stop when its process ends.
type Server struct {
	cfg       Config
	dir       string // of the records
	templates []*template

	ctx     context.Context // ends with Close, so that no client's leaving cuts a start or a removal short
	cancel  context.CancelFunc
	work    sync.WaitGroup // whatever may yet start a sandbox
	short   chan struct{}  // says that a pool may need a sandbox
	filling sync.Mutex     // held while a pool gets one, whose memory a client may need
	lastUse atomic.Int64   // when the last request came, in Unix nanoseconds

	mu        sync.Mutex
	sandboxes map[string]*sandbox // those that clients have, by ID
	room      int64               // the memory that is left for more
	kept      int                 // how many sandboxes will outlast the server
	closed    bool
}

// New clears away what an earlier server left, and starts a sandbox of each template, so
// that a flaw in one shows now. It returns once the pools are full. ctx bounds only that.
func New(ctx context.Context, cfg Config) (*Server, error) {
	h, err := host.Open(host.Config{Home: cfg.Cordon.Home, Cache: cfg.Cordon.Cache, Bin: cfg.Cordon.Bin}, nil)
	if err != nil {
		return nil, err
	}
	if cfg.Notice == nil {
		cfg.Notice = func(string, ...any) {}
	}
	s := &Server{cfg: cfg, dir: filepath.Join(h.Home, "e2b"), short: make(chan struct{}, 1), sandboxes: map[string]*sandbox{}, room: host.Memory() / 2}
	if err := s.addTemplates(); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, s.cancel)()
	s.inherit()
	for _, t := range s.templates {
		if err := s.prove(t); err != nil {
			s.Close()
			return nil, fmt.Errorf("the profile %s: %w", t.Name, err)
		}
	}
	s.work.Go(s.refill)
	return s, nil
}

func (s *Server) addTemplates() error {
	if s.cfg.Warm < 0 {
		return fault.Invalid("--warm cannot be negative")
	}
	var each int64
	for i, given := range s.cfg.Templates {
		t, err := newTemplate(given)
		if err != nil {
			return err
		}
		if s.template(t.Name) != nil {
			return fault.Invalid("profile %d is called %s, and so is an earlier one (the first is also called base): rename it", i+1, t.Name)
		}
		s.templates, each = append(s.templates, t), each+t.Command.Memory+overhead
	}
	if each > 0 && int64(s.cfg.Warm) > s.room/each {
		return fault.Invalid("--warm %d needs more than half of this machine's memory: at most %d of each profile fit", s.cfg.Warm, s.room/each)
	}
	return nil
}

// template returns the one of this name, or nil.
func (s *Server) template(name string) *template {
	i := slices.IndexFunc(s.templates, func(t *template) bool { return t.Name == name || cmp.Or(name, "base") == "base" })
	if i < 0 {
		return nil
	}
	return s.templates[i]
}

// begin admits work that Close must wait for. The caller ends it with s.work.Done.
func (s *Server) begin() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosing
	}
	s.work.Add(1)
	return nil
}

// Close removes every sandbox but those that have been paused, or were to be, which it leaves paused.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.cancel()
	s.work.Wait()

	var ending sync.WaitGroup
	for _, b := range s.all() {
		ending.Go(func() { s.report(b, b.leave()) })
	}
	for b := s.anyWarm(); b != nil; b = s.anyWarm() {
		ending.Go(func() { s.report(b, b.destroy()) })
	}
	ending.Wait()
}

// report tells of an error that no client waits for.
func (s *Server) report(b *sandbox, err error) {
	if err != nil && !errors.Is(err, errNoSandbox) {
		s.cfg.Notice("the sandbox %s: %v", b.id, err)
	}
}

// all returns the sandboxes that clients have.
func (s *Server) all() (all []*sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.sandboxes {
		all = append(all, b)
	}
	return all
}

func (s *Server) find(id string) (*sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.sandboxes[id]; b != nil {
		return b, nil
	}
	return nil, errNoSandbox
}
