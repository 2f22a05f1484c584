package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/store"
)

// ErrStopped is in the error of whatever needs a sandbox that is not running.
var ErrStopped = errors.New("stopped")

// A Client starts and reaches the keeper of one sandbox.
type Client struct {
	Orders
	Folder lasting.Folder
	Events event.Sink
}

// ask returns a connection that has carried r.
func (c Client) ask(r request) (*net.UnixConn, error) {
	conn, err := dial(c.Folder.Dir, c.socket())
	if err == nil && !isOwn(conn) { // its silence would pass for a sandbox that has stopped
		conn.Close()
		return nil, fault.Refused("the sandbox %s is run by another user, who alone can use it", c.Folder.Name)
	}
	if err == nil {
		if err = send(conn, r); err != nil {
			conn.Close()
		}
	}
	for _, absent := range []error{fs.ErrNotExist, syscall.ECONNREFUSED, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, absent) {
			return nil, c.stopped()
		}
	}
	return conn, err
}

func (c Client) stopped() error {
	why := c.Folder.Reason()
	if why != "" {
		why = " (" + why + ")"
	}
	return cmp.Or(c.Folder.Check(), fault.Refused("the sandbox %s is %w%s: start it with cordon sandbox start %[1]s", c.Folder.Name, ErrStopped, why))
}

func (c Client) do(ctx context.Context, r request) (Status, error) {
	conn, err := c.ask(r)
	if err != nil {
		return Status{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	status, err := await(conn, c.Events)
	if errors.Is(err, errGone) {
		err = cmp.Or(ctx.Err(), c.stopped())
	}
	return status, err
}

// Status describes the sandbox, if it is running.
func (c Client) Status(ctx context.Context) (Status, error) { return c.do(ctx, request{}) }

// Call returns a connection to the guest, for package vm to make that call on.
func (c Client) Call(call wire.Call) (io.ReadWriteCloser, error) { return c.ask(request{Call: call}) }

// Reload has a running sandbox allow just the hosts of its record. If that fails with narrow, it allows none.
func (c Client) Reload(ctx context.Context, narrow bool) error {
	if _, err := c.do(ctx, request{Reload: true, Narrow: narrow}); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// Stop returns once the sandbox has no keeper.
func (c Client) Stop(ctx context.Context, how vm.Stop) error {
	_, err := c.do(ctx, request{Stop: &how})
	if errors.Is(err, ErrStopped) {
		err = nil
	} else if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lock, problem := store.LockContext(ctx, c.Events.Notice, lockOf(c.Folder), "the sandbox "+c.Folder.Name)
	if problem == nil {
		problem = lock.Close()
	}
	return cmp.Or(err, problem)
}

// Watch passes on the sandbox's events, and notes a command for the log. end returns
// once all events so far are passed on, with an error if the sandbox stopped meanwhile.
func (c Client) Watch(ctx context.Context, command []string) (end func(context.Context) error, err error) {
	conn, err := c.ask(request{Watch: true, Command: command})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := await(conn, nil); err != nil {
		conn.Close()
		return nil, cmp.Or(ctx.Err(), c.stopped())
	}
	ended := make(chan error, 1)
	go func() {
		status, err := await(conn, c.Events)
		if err == nil && status.Stopped != "" {
			err = errors.New(status.Stopped)
		}
		ended <- err
	}()
	return func(ctx context.Context) error {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		_ = conn.CloseWrite() // or the keeper has gone, which await finds
		if err := <-ended; err != nil {
			return fmt.Errorf("the sandbox %s has %w: %s", c.Folder.Name, ErrStopped, err.Error())
		}
		return nil
	}, nil
}

// lifelines are the pipes of tied keepers, which must not be collected while those run.
var lifelines sync.Map

// Start starts a keeper from the program cordon, and returns once the guest takes
// calls. The caller holds the folder's lock. If ctx ends first, so does the keeper.
func (c Client) Start(ctx context.Context, program, dir string) (_ Status, err error) {
	if c.Ref, err = run.Ref(ctx); err != nil {
		return Status{}, err
	}
	log, err := os.OpenFile(filepath.Join(c.Folder.Dir, "keeper.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return Status{}, err
	}
	defer log.Close()
	ordered, orders, err1 := os.Pipe()
	report, reporter, err2 := os.Pipe()
	cmd := exec.Command(program, "sandbox", "keep", c.Folder.Name)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, ordered, reporter, log
	if err = cmp.Or(err1, err2); err == nil {
		err = startApart(cmd)
	}
	ordered.Close()
	reporter.Close()
	defer report.Close()
	if err != nil {
		orders.Close()
		return Status{}, fmt.Errorf("starting the sandbox's keeper: %w", err)
	}
	lifelines.Store(cmd, orders)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_ = cmd.Wait() // it has reported any failure
		lifelines.Delete(cmd)
		orders.Close()
	}()
	defer context.AfterFunc(ctx, func() { orders.Close() })()
	_ = send(orders, c.Orders) // or the report ends
	status, err := await(report, c.Events)
	if err == nil {
		return status, nil
	}
	if <-gone; errors.Is(err, errGone) {
		err = fmt.Errorf("the sandbox did not start: %w; see %s", err, log.Name())
	}
	return Status{}, cmp.Or(ctx.Err(), err)
}

// lockOf returns what a keeper locks for as long as it has the sandbox.
func lockOf(f lasting.Folder) string { return filepath.Join(f.Dir, "keeper") }
