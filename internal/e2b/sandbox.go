package e2b

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"example.com/cordon"
)

const (
	idPrefix = "e2b-"
	// maxKept bounds the disks that outlast the server.
	maxKept = 100
)

// A sandbox is unused in a pool, or running or paused for a client. Its ID is its name in cordon sandbox list.
type sandbox struct {
	server    *Server
	template  *template
	id, token string
	vm        *cordon.Sandbox
	lock      *flock.Flock

	// change is held through each change of state, and guards these. Only Keep changes in a record that a client has.
	change sync.Mutex
	record
	reserved, gone bool
	started        time.Time
	timer          *time.Timer

	// A change also holds mu to write these, so that a reader need not wait for it.
	mu   sync.Mutex
	life *life // nil unless it is running for a client
	end  time.Time
}

func (s *Server) newSandbox(id string) *sandbox {
	return &sandbox{server: s, id: id, token: rand.Text()}
}

// boot starts a sandbox in memory that the caller has reserved. If it fails, nothing is left.
func (s *Server) boot(t *template, c cordon.Command) (*sandbox, error) {
	b := s.newSandbox(idPrefix + strings.ToLower(rand.Text()))
	b.template, b.reserved = t, true
	b.record = record{Template: t.Name, Grant: t.grant, Memory: c.Memory, CPUs: c.CPUs}
	_, err := b.claim() // which no other has, since the ID is new
	if err != nil {
		s.release(c.Memory)
		return nil, err
	}
	if err = b.save(); err == nil { // first, so that no disk is ever without a record
		b.vm, err = cordon.CreateSandbox(s.ctx, s.cfg.Cordon, b.id, c, t.Options)
	}
	if err == nil {
		err = b.settle(s.ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.destroy())
	}
	return b, nil
}

// changing calls do while nothing else can change the sandbox, unless that has gone.
func (b *sandbox) changing(do func() error) error {
	b.change.Lock()
	defer b.change.Unlock()
	if b.gone {
		return errNoSandbox
	}
	return do()
}

// state returns the sandbox's life, if it is running, and when that ends or ended.
func (b *sandbox) state() (*life, time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.life, b.end
}

// open lets clients use the running VM for d.
func (b *sandbox) open(d time.Duration) {
	b.mu.Lock()
	b.life, b.started = newLife(b.server.ctx), time.Now()
	b.mu.Unlock()
	b.expireAt(b.started.Add(d))
}

// shut ends the sandbox's requests and commands.
func (b *sandbox) shut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life != nil {
		b.life.cancel()
		b.timer.Stop()
		b.life, b.end = nil, time.Now()
	}
}

func (b *sandbox) expireAt(end time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil {
		b.timer.Stop()
	}
	b.end = end
	b.timer = time.AfterFunc(time.Until(end), func() {
		if b.server.begin() != nil {
			return
		}
		defer b.server.work.Done()
		b.server.report(b, b.changing(func() error {
			switch {
			case b.life == nil || !b.end.Equal(end): // changed while this waited
				return nil
			case b.AutoPause:
				return b.pause()
			}
			return b.destroy()
		}))
	})
}

// keep has the sandbox outlast the server.
func (b *sandbox) keep() error {
	s := b.server
	if b.Keep {
		return nil
	}
	if !s.countKept(1) {
		return refuse(http.StatusTooManyRequests, "%d sandboxes have been paused, or are to be, which is the limit: kill one", maxKept)
	}
	b.Keep = true
	err := b.save()
	if err != nil {
		b.Keep = false
		s.countKept(-1)
	}
	return err
}

func (s *Server) countKept(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > 0 && s.kept >= maxKept {
		return false
	}
	s.kept += n
	return true
}

func (b *sandbox) pause() error {
	if err := b.keep(); err != nil {
		return err
	}
	b.shut()
	defer b.unreserve()
	return b.vm.Stop(context.WithoutCancel(b.server.ctx))
}

func (b *sandbox) resume(d time.Duration) error {
	if err := b.server.makeRoom(b.Memory); err != nil {
		return err
	}
	b.reserved = true
	if err := b.vm.Start(b.server.ctx); err != nil {
		b.unreserve()
		return err
	}
	b.open(d)
	return nil
}

func (b *sandbox) unreserve() {
	if b.reserved {
		b.reserved = false
		b.server.release(b.Memory)
	}
}

// destroy removes the sandbox. If that fails its record stays, and the next server tries again.
func (b *sandbox) destroy() error {
	s, ctx := b.server, context.WithoutCancel(b.server.ctx)
	b.shut()
	s.mu.Lock()
	delete(s.sandboxes, b.id)
	s.mu.Unlock()
	if b.gone = true; b.Keep {
		s.countKept(-1)
	}
	defer b.unreserve()
	if b.vm != nil {
		run, err := b.vm.Remove(ctx, b.Created.IsZero())
		if run != "" {
			s.cfg.Notice("the sandbox %s changed its work folder: see cordon changes %s", b.id, run)
		}
		if _, absent := cordon.OpenSandbox(s.cfg.Cordon, b.id); err != nil && !errors.Is(absent, fs.ErrNotExist) {
			return errors.Join(err, b.lock.Close())
		}
	}
	return b.forget()
}

// leave is what becomes of a client's sandbox when the server closes.
func (b *sandbox) leave() error {
	return b.changing(func() error {
		if !b.Keep {
			return b.destroy()
		}
		b.gone = true
		b.server.cfg.Notice("the sandbox %s is kept, paused, for the next server with the profile %s", b.id, b.Template)
		return errors.Join(b.pause(), b.lock.Close())
	})
}
