package e2b

import (
	"errors"
	"net/http"
	"time"

	"example.com/cordon"
)

const (
	// overhead is the memory that a sandbox takes beyond its guest's: its keeper's, QEMU's own, and ours for its requests.
	overhead = 128 << 20
	// A pool is refilled once no request has come for a lull, or has waited patience for one.
	lull, patience = 300 * time.Millisecond, 3 * time.Second
)

var errFull = refuse(http.StatusTooManyRequests, "the running sandboxes have all the memory that the server may use: kill or pause one")

// reserve takes the memory for a guest of this size, if there is room.
func (s *Server) reserve(memory int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < memory+overhead {
		return false
	}
	s.room -= memory + overhead
	return true
}

// makeRoom is reserve for a client, who comes before the unused sandboxes.
func (s *Server) makeRoom(memory int64) error {
	if s.reserve(memory) {
		return nil
	}
	s.filling.Lock()
	defer s.filling.Unlock()
	for !s.reserve(memory) {
		unused := s.anyWarm()
		if unused == nil {
			return errFull
		}
		s.report(unused, unused.destroy())
	}
	return nil
}

func (s *Server) release(memory int64) {
	s.mu.Lock()
	s.room += memory + overhead
	s.mu.Unlock()
	s.wake()
}

func (s *Server) wake() {
	select {
	case s.short <- struct{}{}:
	default:
	}
}

// takeWarm takes a sandbox from the template's pool, or returns nil.
func (s *Server) takeWarm(t *template) (b *sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(t.warm) > 0 {
		b, t.warm = t.warm[0], t.warm[1:]
		s.wake()
	}
	return b
}

func (s *Server) anyWarm() *sandbox {
	for _, t := range s.templates {
		if b := s.takeWarm(t); b != nil {
			return b
		}
	}
	return nil
}

// obtain returns a running sandbox that no client has used. If c is the whole of t, it can come from the pool.
func (s *Server) obtain(t *template, c cordon.Command, whole bool) (*sandbox, error) {
	for whole {
		b := s.takeWarm(t)
		if b == nil {
			break
		}
		if b.vm.Info(s.ctx).State == "running" {
			return b, nil
		}
		s.report(b, b.destroy())
	}
	if err := s.makeRoom(c.Memory); err != nil {
		return nil, err
	}
	return s.boot(t, c)
}

// fill adds one sandbox to the template's pool, and reports whether it had need of one, and room.
func (s *Server) fill(t *template, size int) (bool, error) {
	s.filling.Lock()
	defer s.filling.Unlock()
	s.mu.Lock()
	short := len(t.warm) < size
	s.mu.Unlock()
	if !short || !s.reserve(t.Command.Memory) {
		return false, nil
	}
	b, err := s.boot(t, t.Command)
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.warm = append(t.warm, b)
	return true, nil
}

// prove fills the template's pool or, if it has none, starts one sandbox and removes it.
func (s *Server) prove(t *template) (err error) {
	for added := true; added; {
		added, err = s.fill(t, max(s.cfg.Warm, 1))
	}
	if len(t.warm) == 0 && err == nil {
		return errors.New("its memory is more than half of this machine's")
	}
	if err == nil && s.cfg.Warm == 0 {
		err = s.takeWarm(t).destroy()
	}
	return err
}

// refill keeps the pools full, one sandbox at a time, until the server closes.
func (s *Server) refill() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.short:
		}
		for _, t := range s.templates {
			for began := time.Now(); time.Since(time.Unix(0, s.lastUse.Load())) < lull && time.Since(began) < patience && s.ctx.Err() == nil; {
				s.sleep(lull / 4)
			}
			if added, err := s.fill(t, s.cfg.Warm); added {
				s.wake()
			} else if err != nil && s.ctx.Err() == nil {
				s.cfg.Notice("cannot keep a sandbox of the profile %s warm: %v", t.Name, err)
				s.sleep(10 * time.Second)
			}
			if s.ctx.Err() != nil {
				return
			}
		}
	}
}

func (s *Server) sleep(d time.Duration) {
	select {
	case <-s.ctx.Done():
	case <-time.After(d):
	}
}
