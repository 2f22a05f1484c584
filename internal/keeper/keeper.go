package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/store"
)

// A Pipeline turns a sandbox's record into a plan, and runs it.
type Pipeline interface {
	Plan(ctx context.Context, r *lasting.Record) (plan.Plan, error)
	Execute(ctx context.Context, r *lasting.Record, work *run.Lasting) error
}

// resolveEvery is how often the names of allowed hosts are looked up again.
const resolveEvery = 5 * time.Minute

type keeper struct {
	Orders
	host     *host.Host
	folder   lasting.Folder
	pipeline Pipeline
	record   *lasting.Record
	audience audience
	idle     idler

	stop    chan vm.Stop
	machine *vm.Lasting
	live    run.Live // once the guest takes calls
	status  Status
	doors   []net.Listener
	reason  string // why it was stopped, if nobody asked

	reloading sync.Mutex

	noting sync.Mutex
	run    string                   // once it has started
	early  []func(*journal.Details) // notes from before that, of which a step's cap on denials allows few
}

// Keep is the keeper's process. It reads its Orders, reports until the sandbox has
// started, and returns once that has stopped. When ctx ends, it stops it in order.
func Keep(ctx context.Context, orders io.Reader, report io.WriteCloser, pipeline func(*host.Host, Orders) Pipeline) error {
	k := &keeper{stop: make(chan vm.Stop, 8)}
	if err := receive(orders, &k.Orders); err != nil {
		return fmt.Errorf("a keeper is started by cordon sandbox start: %w", err)
	}
	wanted, orphan := context.WithCancel(ctx)
	defer orphan()
	orphaned := make(chan struct{})
	go func() {
		defer orphan()
		defer close(orphaned)
		_, _ = io.Copy(io.Discard, orders) // however it ends
	}()
	starter := k.audience.join(report)
	lock, err := k.open(wanted, pipeline)
	if err == nil {
		err = k.keep(ctx, orphaned, starter)
		lock.Close()
	}
	last := failure(err)
	last.Status.Stopped = cmp.Or(last.Failure, k.reason, "it was asked to")
	k.audience.dismiss(last)
	return err
}

func (k *keeper) open(ctx context.Context, pipeline func(*host.Host, Orders) Pipeline) (lock io.Closer, err error) {
	if k.host, err = host.Open(host.Config{Home: k.Home, Cache: k.Cache, Bin: k.Bin}, k.show); err != nil {
		return nil, err
	}
	if k.folder, err = lasting.At(k.host.Home, k.Name); err != nil {
		return nil, err
	}
	if err = k.folder.Check(); err != nil { // first, since a lock would make the folder
		return nil, err
	}
	if lock, err = store.LockContext(ctx, k.host.Events.Notice, lockOf(k.folder), "the sandbox "+k.Name); err != nil {
		return nil, err
	}
	// Only now, since the keeper before this one may have made the disks, which a second first start would wipe.
	if k.record, err = k.folder.Read(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	k.pipeline = pipeline(k.host, k.Orders)
	return lock, nil
}

var errOrphaned = errors.New("the command that started the sandbox has ended")

// keep runs the sandbox from its start to its stop.
func (k *keeper) keep(ctx context.Context, orphaned <-chan struct{}, starter *watcher) error {
	defer func() {
		for _, door := range k.doors {
			door.Close()
		}
		_ = os.Remove(filepath.Join(k.folder.Dir, k.socket())) // a stale one only refuses
	}()
	ports, err := k.listenOnPorts()
	if err != nil {
		return err
	}
	running, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ready, done := make(chan run.Live, 1), make(chan error, 1)
	work := &run.Lasting{Folder: k.folder, Machine: vm.Lasting{Input: k.record.Input, Stop: k.stop}, Ready: func(l run.Live) { ready <- l }}
	k.machine = &work.Machine
	go func() { done <- k.pipeline.Execute(run.WithRef(running, k.Ref), k.record, work) }()
	select {
	case k.live = <-ready:
		err = k.begin(work, ports)
		select {
		case <-orphaned: // its lock went with it, and the next command may have found no socket
			err = errOrphaned
		default:
		}
	case err := <-done:
		return cmp.Or(err, errors.New("the VM ended before it had started"))
	case <-orphaned:
		err = errOrphaned
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		k.halt(vm.AtOnce)
		abandon()
		return cmp.Or(err, <-done) // once it has ended
	}
	k.audience.leave(starter, reply{Status: k.status})
	if !k.Tied && !k.Visit {
		orphaned = nil
	}
	return k.tend(ctx, orphaned, done)
}

// begin records that the sandbox has started, and opens it to clients.
func (k *keeper) begin(work *run.Lasting, ports []*net.TCPListener) error {
	if r := *k.record; r.Input == "" { // its creator holds the lock for this
		r.Input, r.From = work.Machine.Input, ""
		r.Settings.Inputs = slices.DeleteFunc(slices.Clone(r.Settings.Inputs), func(in string) bool { return !sandbox.IsData(in) })
		if err := k.folder.Write(&r); err != nil {
			return err
		}
	}
	k.status.PID, k.status.Run = os.Getpid(), k.live.Run()
	socket, err := listen(k.folder.Dir, k.socket())
	if err != nil {
		return err
	}
	k.doors = append(k.doors, socket)
	if !k.Visit {
		k.folder.SetReason(errGone.Error())
	}
	k.noting.Lock()
	early := k.early
	k.run, k.early = k.status.Run, nil
	k.noting.Unlock()
	k.note(func(d *journal.Details) {
		d.Image = k.record.Settings.Image
		for _, change := range early {
			change(d)
		}
	})
	_ = os.Chdir("/") // so that the folder that it was created from can be unmounted
	k.idle.start(k.record.Settings.Idle)
	go accept(socket.AcceptUnix, k.serve)
	for i, l := range ports {
		go k.publish(l, k.status.Ports[i].Guest)
	}
	return nil
}

// tend looks after a running sandbox until it has stopped.
func (k *keeper) tend(ctx context.Context, orphaned <-chan struct{}, done <-chan error) error {
	signalled, idle := ctx.Done(), k.idle.expired
	stop := func(reason string) {
		k.reason, signalled, orphaned, idle = reason, nil, nil, nil
		k.halt(vm.InOrder)
	}
	for refresh := time.Tick(resolveEvery); ; {
		select {
		case <-signalled:
			stop("its keeper got a signal")
		case <-orphaned:
			stop("the program that started it ended")
		case <-idle:
			stop(fmt.Sprintf("it was idle for %v", k.record.Settings.Idle))
		case <-refresh:
			go func() { _ = k.reload(ctx, false) }() // or the old addresses stay
		case err := <-done:
			if err != nil {
				k.reason = err.Error()
			}
			if !k.Visit {
				k.folder.SetReason(k.reason)
			}
			return err
		}
	}
}

func (k *keeper) halt(how vm.Stop) {
	select {
	case k.stop <- how:
	default: // it has been told
	}
}

// reload has the sandbox allow the hosts that its record has now.
func (k *keeper) reload(ctx context.Context, narrow bool) error {
	if k.Visit {
		return nil
	}
	k.reloading.Lock()
	defer k.reloading.Unlock()
	var p plan.Plan
	r, err := k.folder.Read()
	if err == nil {
		p, err = k.pipeline.Plan(ctx, r)
	}
	if err == nil {
		err = k.live.Follow(ctx, p)
	}
	if err != nil && narrow {
		k.live.CutOff()
		return fmt.Errorf("%w; the sandbox reaches no host until this is mended", err)
	}
	return err
}

// show passes an event to whoever is watching, and notes a denied name for the log.
func (k *keeper) show(e event.Event) {
	if name := journal.DeniedName(e.Request); name != "" {
		k.note(func(d *journal.Details) { d.Deny(name) })
	}
	k.audience.tell(e)
}

func (k *keeper) note(change func(*journal.Details)) {
	if !k.Journal || k.Visit {
		return
	}
	k.noting.Lock()
	defer k.noting.Unlock()
	if k.run == "" { // a guest can ask for hosts before it says that it has started
		k.early = append(k.early, change)
	} else if err := k.host.Journal.Amend(k.run, change); err != nil {
		k.audience.tell(event.Event{Kind: event.Notice, Text: fmt.Sprint("warning: the log will not show this command or its denied names: ", err)})
	}
}
