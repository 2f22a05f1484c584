package hyperv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

// pollEvery is how often a machine is asked for its state, or dialled.
const pollEvery = 500 * time.Millisecond

// A vm is one machine.
type vm struct {
	host   *Host
	want   seal.HyperVPlan
	copies copies
	record *record
	keeper *keeper
	stream io.ReadWriteCloser // nil until it is dialled

	certificate atomic.Pointer[seal.Certificate] // Measure's, until Start uses it up

	destroy   sync.Once
	destroyed error
}

var _ machine.Copier = (*vm)(nil)

// create records each thing before it makes it. Hyper-V chooses the id, so
// until that is recorded, the machine is known by a name that no other can have.
func (m *vm) create(ctx context.Context, p *plan, dir string, disks []machine.Disk) (err error) {
	if m.keeper, err = startKeeper(m.host); err != nil { // which takes as long as the copies
		return err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil { // to the spelling that Hyper-V reads back
		return err
	}
	if err := m.copies.make(ctx, dir, p.hardware, disks); err != nil {
		return err
	}
	if m.record, err = newRecord(p.config.Records); err != nil {
		return err
	}
	if err := m.keeper.ask(ctx, "own", m.record, nil); err != nil {
		return err
	}
	settings := struct {
		Folder string
		Memory int64
		CPUs   int
		Disks  []string
	}{m.record.folder.Dir, m.want.Memory, m.want.CPUs, m.copies.paths()}
	if err := m.keeper.ask(ctx, "create", settings, &m.record.ID); err != nil {
		return err
	}
	if err := m.record.save(); err != nil {
		return err
	}
	m.want.ID, m.want.Name, m.want.Disks = m.record.ID, m.record.Name, m.copies.planned()
	return m.keeper.ask(ctx, "configure", settings, nil)
}

// abandon destroys the machine because of err.
func (m *vm) abandon(doing string, err error) error {
	return errors.Join(fmt.Errorf("%s: %w", doing, err), m.Destroy())
}

// Measure destroys a machine that it refuses.
func (m *vm) Measure(ctx context.Context) (*seal.Certificate, error) {
	certificate, err := m.certify(ctx)
	if err != nil {
		return nil, errors.Join(err, m.Destroy())
	}
	m.certificate.Store(certificate)
	return certificate, nil
}

// certify reads the disks first, so that Hyper-V's report is as fresh as it can be.
func (m *vm) certify(ctx context.Context) (*seal.Certificate, error) {
	disks, err := m.copies.measure(ctx)
	if err != nil {
		return nil, machine.Unmeasured(err)
	}
	report, err := m.report(ctx)
	if err != nil {
		return nil, err
	}
	return seal.HyperV(m.want, seal.HyperVEvidence{Report: report, Disks: disks})
}

func (m *vm) report(ctx context.Context) (report json.RawMessage, _ error) {
	if err := m.keeper.ask(ctx, "measure", nil, &report); err != nil {
		return nil, machine.Unmeasured(err)
	}
	return report, nil
}

// Start is the only sender of the keeper's "start" request. It checks the machine again
// before it gives it a stream.
func (m *vm) Start(ctx context.Context, certificate *seal.Certificate) (io.ReadWriteCloser, error) {
	if !certificate.CoversVM(m.want.ID) || !m.certificate.CompareAndSwap(certificate, nil) {
		return nil, machine.ErrNotCertified
	}
	if err := m.start(ctx); err != nil {
		return nil, m.abandon("starting the VM", err)
	}
	return m.stream, nil
}

func (m *vm) start(ctx context.Context) error {
	if err := m.keeper.ask(ctx, "start", nil, nil); err != nil {
		return err
	}
	report, err := m.report(ctx)
	if err != nil {
		return err
	}
	if err := seal.HyperVStarted(m.want, report); err != nil {
		return err
	}
	if !m.want.Stream {
		return nil
	}
	return m.dial(ctx)
}

// dial tries until the agent has booted.
func (m *vm) dial(ctx context.Context) error {
	ctx, cancel := patiently(ctx)
	defer cancel()
	for {
		stream, refused := m.host.Dial(ctx, m.want.ID)
		if refused == nil {
			m.stream = stream
			return nil
		}
		off, err := m.poll(ctx)
		if off {
			err = fault.Crash.Errorf("it turned itself off")
		}
		if err != nil {
			return fmt.Errorf("its agent did not answer (%w): %w", refused, err)
		}
	}
}

// poll pauses, and reports whether the machine is off. One that is paused or
// saved would never end, so that is an error.
func (m *vm) poll(ctx context.Context) (off bool, _ error) {
	select {
	case <-time.After(pollEvery):
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	var state string
	if err := m.keeper.ask(ctx, "state", nil, &state); err != nil {
		return false, err
	}
	switch state {
	case "Off":
		return true, nil
	case "Running", "Stopping":
		return false, nil
	case "PausedCritical":
		return false, errors.New("Hyper-V paused the VM, as it does when the host's disk fills up: free some space, or try cordon prune")
	default:
		return false, fault.Crash.Errorf("the VM stopped running, in state %.100q", state)
	}
}

// Wait returns nil if the machine is off: the host cannot tell who turned it off.
func (m *vm) Wait(ctx context.Context) error {
	for {
		if off, err := m.poll(ctx); off || err != nil {
			return err
		}
	}
}

func (m *vm) CopyOut(ctx context.Context) error {
	if err := m.keeper.ask(ctx, "stop", nil, nil); err != nil {
		return fmt.Errorf("turning the VM off: %w", err)
	}
	return m.copies.readBack(ctx)
}

// Destroy keeps the record of a machine that it cannot remove.
func (m *vm) Destroy() error {
	m.certificate.Store(nil)
	m.destroy.Do(func() { m.destroyed = m.remove() })
	return m.destroyed
}

func (m *vm) remove() error {
	if m.stream != nil {
		m.stream.Close()
	}
	gone := m.keeper == nil || m.keeper.close() == nil
	if m.record == nil {
		return m.copies.remove()
	}
	if !gone {
		if err := m.record.removeVM(m.host); err != nil {
			return errors.Join(err, m.record.folder.Leave())
		}
	}
	return errors.Join(m.copies.remove(), m.record.folder.Close())
}
