//go:build linux && amd64

package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

// patience bounds each wait for QEMU itself, however long the caller would wait.
const patience = 2 * time.Minute

func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("QEMU did not finish within %v", patience))
}

// A vm is one machine.
type vm struct {
	want    seal.QEMUPlan
	process *process
	monitor *monitor
	stream  *os.File // nil if it has none

	certificate atomic.Pointer[seal.Certificate] // Measure's, until Start uses it up
	migrated    chan string                      // how saving or loading its state ended
	saving      atomic.Bool                      // the host paused it on purpose
	started     atomic.Bool

	spares       []func()
	full, spared bool // whether the host's disk has filled, and spares were called; only notice uses them

	mu      sync.Mutex
	failure error // why the host ended it
}

// launch starts QEMU, stopped, and loads the template if there is one. It takes over l's files.
func (l *layout) launch(ctx context.Context, from *template) (*vm, error) {
	ctx, cancel := patiently(ctx)
	defer cancel()
	p, err := startProcess(l.jail, l.argv, l.files)
	closeAll(l.files...)
	if err != nil {
		closeAll(l.monitor, l.stream)
		return nil, err
	}
	m := &vm{want: l.want, process: p, stream: l.stream, spares: l.spares, migrated: make(chan string, 1)}
	m.want.Channels = append(m.want.Channels, p.stdio...)
	m.monitor = newMonitor(l.monitor, m.notice)
	if _, err = m.monitor.run(ctx, nil, command{Execute: "qmp_capabilities"}); err == nil && from != nil {
		err = from.restore(ctx, m)
	}
	if err != nil {
		return nil, fmt.Errorf("creating the VM: %w", m.abandon(err))
	}
	return m, nil
}

// abandon destroys the machine because of err, and returns QEMU's own error instead if QEMU quit.
func (m *vm) abandon(err error) error {
	if errors.Is(err, errMonitorClosed) {
		select {
		case <-m.process.done:
			if m.process.err != nil {
				err = fmt.Errorf("QEMU quit (see cordon doctor): %w", m.process.err)
			}
		case <-time.After(5 * time.Second):
		}
	}
	return errors.Join(err, m.Destroy())
}

// notice acts on an event. A machine that has stopped would never end, so it is killed,
// unless room can be spared for it. One pause for a full disk comes with any number of
// errors, before and after its STOP, so it is the STOPs that are counted.
func (m *vm) notice(e event) {
	switch {
	case e.Event == "MIGRATION" && (e.Data.Status == "completed" || e.Data.Status == "failed"):
		select {
		case m.migrated <- e.Data.Status:
		default:
		}
	case e.Event == "BLOCK_IO_ERROR" && e.Data.Action == "stop" && e.Data.NoSpace:
		if m.full = true; m.spares == nil || !m.started.Load() {
			m.fail(machine.ErrHostFull)
		}
	case e.Event == "BLOCK_IO_ERROR" && e.Data.Action == "stop":
		m.fail(fmt.Errorf("the host could not read or write a disk of the VM: %.200q", e.Data.Reason))
	case e.Event == "STOP" && m.spared:
		m.fail(machine.ErrHostFull)
	case e.Event == "STOP" && m.full && m.spares != nil && m.started.Load():
		m.spared = true
		go m.spare() // which needs this goroutine to read its reply
	case e.Event == "STOP" && !m.saving.Load():
		m.fail(fault.Crash.Errorf("the hypervisor stopped the VM, which it could not go on running"))
	}
}

// spare makes room, and resumes a started machine that a full disk paused.
func (m *vm) spare() {
	for _, free := range m.spares {
		free()
	}
	ctx, cancel := patiently(context.Background())
	defer cancel()
	if _, err := m.monitor.run(ctx, nil, command{Execute: "cont"}); err != nil && !errors.Is(err, errMonitorClosed) {
		m.fail(machine.ErrHostFull)
	}
}

// fail kills the machine, and keeps the first reason for Wait.
func (m *vm) fail(reason error) {
	m.mu.Lock()
	if m.failure == nil {
		m.failure = reason
	}
	m.mu.Unlock()
	_ = m.process.kill() // Destroy reports the error
}

// Measure destroys a machine that it refuses.
func (m *vm) Measure(ctx context.Context) (*seal.Certificate, error) {
	found, doubt := m.evidence(ctx)
	certificate, err := seal.QEMU(m.want, found)
	switch {
	case errors.Is(doubt, errMonitorClosed): // every answer is missing, so listing them would not help
		return nil, machine.Unmeasured(m.abandon(errMonitorClosed))
	case doubt != nil && err != nil:
		err = fmt.Errorf("%w: %w", doubt, err)
	case doubt != nil:
		err = machine.Unmeasured(doubt)
	}
	if err != nil {
		return nil, errors.Join(err, m.Destroy())
	}
	m.certificate.Store(certificate)
	return certificate, nil
}

// evidence asks QEMU and the host's kernel at once, and returns all that it got.
func (m *vm) evidence(ctx context.Context) (found seal.QEMUEvidence, err error) {
	ctx, cancel := patiently(ctx)
	defer cancel()
	var reading sync.WaitGroup
	var unread error
	reading.Go(func() { found, unread = inspect(m.process.pid, m.want.Template == "") })
	names := seal.QEMUQueries()
	var commands []command
	for _, name := range names {
		commands = append(commands, query(name))
	}
	replies, err := m.monitor.exchange(ctx, nil, commands...)
	reading.Wait()
	found.Replies = map[string]json.RawMessage{}
	for i, reply := range replies {
		found.Replies[names[i]] = reply
	}
	return found, errors.Join(err, unread)
}

// Start resumes a certified machine. Only spare also sends QEMU "cont", and only after this.
func (m *vm) Start(ctx context.Context, certificate *seal.Certificate) (io.ReadWriteCloser, error) {
	if !certificate.Covers(m.process.pid) || !m.certificate.CompareAndSwap(certificate, nil) {
		return nil, machine.ErrNotCertified
	}
	m.started.Store(true)
	ctx, cancel := patiently(ctx)
	defer cancel()
	if _, err := m.monitor.run(ctx, nil, command{Execute: "cont"}); err != nil {
		return nil, fmt.Errorf("starting the VM: %w", m.abandon(err))
	}
	if m.stream == nil {
		return nil, nil
	}
	return m.stream, nil
}

// Wait returns nil if the guest powered off, rebooted or panicked: the host cannot tell which.
func (m *vm) Wait(ctx context.Context) error {
	select {
	case <-m.process.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure == nil && m.process.err != nil {
		return fault.Crash.Errorf("QEMU died: %w", m.process.err)
	}
	return m.failure
}

func (m *vm) Destroy() error {
	m.certificate.Store(nil)
	err := m.process.kill()
	closeAll(m.monitor.socket, m.stream)
	<-m.monitor.done
	return err
}
