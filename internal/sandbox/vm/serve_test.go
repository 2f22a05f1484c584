package vm

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// running stands in for a machine that stays on, so that a test can script
// what no real agent would do, on a simulated clock.
type running struct{ machine.Machine }

func (running) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// says is a guest that sends these messages, and then nothing.
func says(messages []byte) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = link.Guest(conn).Messages.Write(messages)
	}
}

func TestServeEnds(t *testing.T) {
	output := wire.AppendMessage(nil, wire.Stdout, []byte("x"))
	for _, c := range []struct {
		name  string
		guest func(net.Conn)
		job   func(t *testing.T) Job
		want  string
		after time.Duration
	}{
		{name: "never reads", guest: func(net.Conn) {}, want: "did not answer", after: answerWithin},
		{name: "never answers", guest: func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, want: "did not answer", after: answerWithin},
		{name: "hangs up", guest: func(c net.Conn) { says(output)(c); c.Close() }, want: "stopped before", after: explainWithin},
		{name: "hangs up at once", guest: func(c net.Conn) { c.Close() }, want: "stopped before", after: explainWithin},
		{name: "garbage", guest: func(c net.Conn) { _, _ = io.WriteString(c, "garbage") }, want: "broken protocol"},
		{name: "connects with no egress", guest: func(c net.Conn) { _, _ = link.Guest(c).Dial("a.test", 80) }, want: "cannot be opened"},
		{name: "goes silent", guest: says(output), want: "deadline", after: time.Hour},
		{name: "unknown message", guest: says(wire.AppendMessage(nil, wire.Stop, nil)), want: "unknown message"},
		{name: "bad status", guest: says(wire.AppendMessage(nil, wire.Exit, nil)), want: "malformed exit status"},
		{
			name: "will not stop", guest: says(output), want: "still running", after: time.Hour + time.Minute,
			job: func(*testing.T) Job { return Job{Linger: time.Minute} },
		},
		{
			name: "stdin fails", guest: says(output), want: "input: bad sector",
			job: func(*testing.T) Job { return Job{Stdin: iotest.ErrReader(errors.New("bad sector"))} },
		},
		{
			name: "stdout fails", guest: says(output), want: "output: io: read/write on closed pipe",
			job: func(*testing.T) Job {
				return Job{Stdout: writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })}
			},
		},
		{
			name: "stdout blocks", guest: says(output), want: "deadline", after: time.Hour,
			job: func(t *testing.T) Job {
				r, w := io.Pipe()
				t.Cleanup(func() { r.Close() })
				return Job{Stdout: w}
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				r := &run{stream: true, output: newOutput()}
				if c.job != nil {
					r.Job = c.job(t)
				}
				host, guest := net.Pipe()
				go c.guest(guest)
				start := time.Now()
				_, err := r.serve(ctx, running{}, host)
				if err == nil || !strings.Contains(err.Error(), c.want) || time.Since(start) != c.after {
					t.Errorf("got %v after %v, want %q after %v", err, time.Since(start), c.want, c.after)
				}
				r.output.close()
			})
		})
	}
}

type echo struct{ Egress }

func (echo) Serve(context.Context) link.Handler {
	return func(c *link.Conn, _ string, _ uint16) { _, _ = io.Copy(c, c) }
}

func TestALingeringGuestHasNoNetworkAndStillGivesItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		host, conn := net.Pipe()
		go func() {
			guest := link.Guest(conn)
			defer guest.Close()
			ping := func(c *link.Conn) error {
				_, _ = io.WriteString(c, "x")
				_, err := c.Read(make([]byte, 1))
				return err
			}
			early, _ := guest.Dial("a.test", 80)
			before := ping(early)
			cancel()
			synctest.Wait()
			late, _ := guest.Dial("a.test", 80)
			if old, fresh := ping(early), ping(late); before != nil || !errors.Is(old, link.ErrReset) || !errors.Is(fresh, link.ErrReset) {
				t.Errorf("got %v before the end, then %v, and %v on a new connection", before, old, fresh)
			}
			tell(guest, wire.Exit, wire.Status{Exit: 7}.Encode())
			synctest.Wait()
		}()
		r := &run{stream: true, output: newOutput(), Job: Job{Egress: echo{}, Linger: time.Minute}}
		defer r.output.close()
		if status, err := r.serve(ctx, running{}, host); err != nil || status.Exit != 7 {
			t.Errorf("got %+v, %v", status, err)
		}
		time.Sleep(time.Second) // for the guest to end
	})
}

func TestBadJobIsRefusedBeforeAnyMachine(t *testing.T) {
	for want, job := range map[string]Job{
		"no command":   {},
		"no stdin":     {Command: []string{"cat"}, Stdin: strings.NewReader("")},
		"no terminal":  {Command: []string{"sh"}, Terminal: &Terminal{}},
		"not a folder": {Command: []string{"sh"}, Work: "nonesuch"},
		"NUL":          {Command: []string{"a\x00b"}},
		"over 2 MiB":   {Command: []string{"env"}, Env: []string{strings.Repeat("x", wire.MaxJob)}},
		"1 TiB":        {Command: []string{"true"}, MaxOutput: 1 << 62},
	} {
		job.Scratch = t.TempDir()
		if _, err := Run(t.Context(), nil, false, job); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
