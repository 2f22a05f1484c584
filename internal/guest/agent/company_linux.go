package agent

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// A company is the commands of a lasting machine. Each is a session, and what one leaves running goes on.
type company struct {
	stopping chan struct{} // closed when the machine is to stop

	mu     sync.Mutex // keeps a new process from being reaped before it is known
	exited map[int]chan uint8
}

func newCompany() *company {
	c := &company{stopping: make(chan struct{}), exited: map[int]chan uint8{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			c.reap()
		}
	}()
	return c
}

// admit starts a process, and returns where its exit status will be. Without a company, that is nowhere.
func (c *company) admit(start func() (int, error)) (pid int, exited chan uint8, err error) {
	if c == nil {
		pid, err = start()
		return pid, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if pid, err = start(); err == nil {
		c.exited[pid] = make(chan uint8, 1)
	}
	return pid, c.exited[pid], err
}

// reap collects the processes that have ended, orphans too, and reports whether any is left.
func (c *company) reap() (left bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		if exited := c.exited[pid]; exited != nil && !status.Stopped() {
			exited <- exitOf(status)
			delete(c.exited, pid)
		}
	}
}

// await obeys the host until the command has ended. If the host leaves, the command is killed.
func (c *company) await(pid int, exited <-chan uint8, job *wire.Job, orders orders) uint8 {
	hangUp := func() {
		if job.Terminal { // an interactive shell ignores SIGTERM
			signalSession(pid, unix.SIGHUP)
		}
	}
	for gone, stopping := orders.gone, c.stopping; ; {
		select {
		case exit := <-exited:
			return exit
		case signal := <-orders.signal:
			_ = unix.Kill(-pid, signal) // it may have ended
		case <-orders.stop:
			signalSession(pid, unix.SIGTERM)
			hangUp()
			time.AfterFunc(job.Grace, func() { killSession(pid) })
		case <-stopping:
			stopping = nil
			hangUp()
		case <-gone:
			gone = nil
			killSession(pid)
		}
	}
}

// signalSession signals each group of processes in a session, and reports whether there were any.
func signalSession(id int, signal unix.Signal) bool {
	groups := map[int]bool{}
	entries, _ := os.ReadDir("/proc") // without it, there is still the leader's group
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if session, err := unix.Getsid(pid); err == nil && session == id {
			if group, err := unix.Getpgid(pid); err == nil {
				groups[group] = true
			}
		}
	}
	found := len(groups) > 0
	groups[id] = true
	for group := range groups {
		_ = unix.Kill(-group, signal) // it may have ended
	}
	return found
}

// killSession goes round twice, since a shell may start a job while the first round looks.
func killSession(id int) {
	if signalSession(id, unix.SIGKILL) {
		signalSession(id, unix.SIGKILL)
	}
}

// dismiss sends every process the signal, and kills those that are left after grace.
func (c *company) dismiss(signal unix.Signal, grace time.Duration) {
	close(c.stopping)
	for _, signal := range []unix.Signal{signal, unix.SIGKILL} {
		signalAll(signal)
		for until := time.Now().Add(grace); c.reap() && time.Now().Before(until); {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
