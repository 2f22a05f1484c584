package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// reserve is a file on the scratch disk that keeps room for the next start, however full the commands leave it.
const (
	reserve     = "/reserve"
	reserveSize = 2 << 20
)

// A sandbox is a lasting machine that takes calls.
type sandbox struct {
	*agent
	own     *command // has the machine's user and folder
	company *company
	busy    atomic.Int32 // calls that have yet to give their status
}

// last serves calls until the host says to stop, and then writes out the disk.
func (a *agent) last(own *command, host *sender, orders orders) wire.Status {
	if f, err := os.Create(a.hidden + scratchDir + reserve); err == nil { // a full disk must not stop this start
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		f.Close()
	}
	if err := os.WriteFile("/proc/sys/vm/dirty_bytes", []byte(strconv.Itoa(wire.MaxUnwritten)), 0); err != nil {
		return failed(err)
	}
	s := &sandbox{agent: a, own: own, company: newCompany()}
	a.host.Serve(s.serve)
	host.started(0)
	signal := ""
	select {
	case signal = <-orders.stop:
	case <-orders.gone:
	}
	s.company.dismiss(cmp.Or(signalNamed(signal), unix.SIGTERM), a.job.Grace)
	unix.Sync()
	for until := time.Now().Add(time.Second); s.busy.Load() > 0 && time.Now().Before(until); {
		time.Sleep(5 * time.Millisecond)
	}
	return wire.Status{}
}

// serve does one call.
func (s *sandbox) serve(conn *link.Conn, name string, port uint16) {
	if wire.Call(name) == wire.Forward {
		forward(conn, port)
		return
	}
	s.busy.Add(1)
	defer s.busy.Add(-1)
	job, err := wire.ReadJob(conn)
	call := link.Guest(conn)
	defer call.Close()
	host, orders := &sender{w: call.Messages}, listen(call.Messages)
	var status wire.Status
	switch {
	case err != nil:
		status = failed(fmt.Errorf("%w: stop the sandbox, and start it again", err))
	case wire.Call(name) == wire.Exec:
		files := host.stdio(job, call)
		files.started = host.started
		status = s.exec(job, files, orders)
	default:
		host.started(0)
		status = refused(s.builtin(wire.Call(name), job, host.stdio(job, call)))
	}
	if host.send(wire.Exit, status.Encode()) == nil {
		<-orders.gone // closing now could lose what the host has yet to read
	}
}

// refused returns the status of a call that ended with err, which may be nil.
func refused(err error) wire.Status {
	if err == nil {
		return wire.Status{}
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return wire.Status{Exit: uint8(errno), Failure: err.Error()}
}

func (s *sandbox) exec(job *wire.Job, files stdio, orders orders) wire.Status {
	if time.Since(job.Time).Abs() > 2*time.Second { // the host has slept
		now := unix.NsecToTimespec(job.Time.UnixNano())
		_ = unix.ClockSettime(unix.CLOCK_REALTIME, &now) // a wrong clock stops nothing
	}
	job.Env, job.User, job.Dir = slices.Concat(s.job.Env, job.Env), cmp.Or(job.User, s.job.User), s.own.locate(job.Dir)
	c, err := prepare(job)
	if err != nil {
		return refused(err)
	}
	if _, err := os.Stat(c.dir + "/."); err != nil {
		return refused(fmt.Errorf("the working folder %s: %w", c.dir, errors.Unwrap(err)))
	}
	c.company = s.company
	status := ended(c.run(job, files, orders))
	status.OutOfMemory = status.OutOfMemory && status.Exit == 128+uint8(unix.SIGKILL) // the count is of all commands so far
	return status
}

// builtin does a call that needs no program of the image's.
func (s *sandbox) builtin(call wire.Call, job *wire.Job, files stdio) error {
	switch {
	case call == wire.Get:
		return s.get(job, files.out)
	case call == wire.Put && len(job.Command) == 2:
		return s.own.put(job.Command[0], job.Command[1], files.in)
	case call == wire.Files && len(job.Command) == 3:
		return s.files(job, files)
	case call == wire.Changes && s.work != nil:
		return s.changes(job, files)
	case call == wire.Freeze:
		return s.freeze(files)
	}
	return fmt.Errorf("it cannot do %q", call)
}

func (s *sandbox) freeze(files stdio) error {
	const freeze, thaw = 0xc0045877, 0xc0045878 // FIFREEZE and FITHAW
	disk, err := os.Open(s.hidden + scratchDir)
	if err != nil {
		return err
	}
	defer disk.Close()
	if err := unix.IoctlSetInt(int(disk.Fd()), freeze, 0); err != nil {
		return wrap("freeze", "the disk", err)
	}
	if _, err := files.out.Write([]byte{0}); err == nil {
		_, _ = io.Copy(io.Discard, files.in) // however it ends
	}
	return wrap("thaw", "the disk", unix.IoctlSetInt(int(disk.Fd()), thaw, 0))
}

// forward joins conn to a server in the guest, which may listen on either kind of loopback.
func forward(conn *link.Conn, port uint16) {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		if server, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port))); err == nil {
			conn.Splice(server)
			return
		}
	}
	conn.Reset()
}
