package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/seal"
)

// A copier is a machine that notes how it is ended.
type copier struct {
	running
	status wire.Status
	steps  []string
	stuck  error // from Destroy
}

var errCopy = errors.New("the copy failed")

func (*copier) Measure(context.Context) (*seal.Certificate, error) { return nil, nil }

func (c *copier) Start(context.Context, *seal.Certificate) (io.ReadWriteCloser, error) {
	host, guest := net.Pipe()
	go says(wire.AppendMessage(nil, wire.Exit, c.status.Encode()))(guest)
	return host, nil
}

func (c *copier) CopyOut(context.Context) error {
	c.steps = append(c.steps, "copy")
	return errCopy
}

func (c *copier) Destroy() error {
	c.steps = append(c.steps, "destroy")
	return c.stuck
}

func TestOutputIsCopiedBackOnlyIfItWillBeRead(t *testing.T) {
	for _, c := range []struct {
		job     Job
		failure string
		steps   string
		err     error
	}{
		{Job{OutDir: "out"}, "", "copy destroy", errCopy},
		{Job{WorkOut: "work"}, "", "copy destroy", errCopy},
		{Job{SaveRoot: io.Discard}, "", "copy destroy", errCopy},
		{Job{OutDir: "out"}, "no root", "destroy", nil},
		{Job{}, "", "destroy", nil},
	} {
		m, r := &copier{status: wire.Status{Failure: c.failure}}, &run{Job: c.job, stream: true, output: newOutput()}
		r.machine = m
		_, err := r.runMachine(t.Context())
		if got := strings.Join(m.steps, " "); got != c.steps || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}

func TestMachineThatIsLeftIsReportedBesideAnotherError(t *testing.T) {
	var said string
	job := Job{OutDir: "out", Notice: func(format string, args ...any) { said += fmt.Sprintf(format, args...) }}
	m, r := &copier{stuck: errors.New("it may still be running")}, &run{Job: job, stream: true, output: newOutput()}
	r.machine = m
	if _, err := r.runMachine(t.Context()); !errors.Is(err, errCopy) || !strings.Contains(said, "may still be running") {
		t.Errorf("got %v, and the notice %q", err, said)
	}
}
