package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"example.com/cordon"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/terminal"
	"example.com/cordon/internal/text"
)

// attached runs the command on Cordon's own streams, or on its terminal.
func (f *runFlags) attached(ctx context.Context) (int, *cordon.Receipt, error) {
	if f.Interactive || !isTerminal(os.Stdin) && !isNull(os.Stdin) {
		f.Stdin = os.Stdin
	}
	stdout, stderr := guarded(os.Stdout), guarded(os.Stderr)
	defer stdout.Close()
	defer stderr.Close()
	f.Stdout, f.Stderr = stdout, stderr

	ctx, quit := context.WithCancel(ctx)
	defer quit()
	d := &runDisplay{quiet: f.quiet, to: os.Stderr}
	defer d.close()
	if f.tty {
		f.Env = append([]string{"TERM=xterm-256color"}, f.Env...) // what the filter lets through
		f.Terminal = func() (io.ReadWriter, *cordon.Terminal, error) { return d.openTerminal(quit) }
	}
	cfg := config
	cfg.Events = d.show
	status, r, err := cordon.Run(ctx, cfg, f.Command)
	if r != nil {
		d.sumUp(contents(r).Denials)
	}
	return status, r, err
}

// A runDisplay shows a command's events, and gathers the flags that would have allowed what was denied.
type runDisplay struct {
	quiet bool

	mu      sync.Mutex
	to      io.Writer
	session *terminal.Session
	flags   []string
}

func (d *runDisplay) openTerminal(quit func()) (io.ReadWriter, *cordon.Terminal, error) {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
		return nil, nil, fault.Invalid("-t needs a terminal on stdin and stdout; leave it out to use pipes")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.session = terminal.Open(os.Stdin, os.Stdout, quit)
	d.to = d.session.Lines(os.Stderr)
	return d.session, &cordon.Terminal{Size: d.session.Size(), Resized: d.session.Resized()}, nil
}

func (d *runDisplay) close() {
	if d.session != nil {
		d.session.Close()
	}
}

func (d *runDisplay) show(e event.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.Allow != "" {
		d.flags = append(d.flags, allowFlag(e.Allow))
		e.Text = fmt.Sprintf("denied %s (%s would allow it)", e.Request, allowFlag(e.Allow))
	}
	if e.Kind == event.Denial { // of no step that the user knows
		e.Kind = event.Notice
	}
	if !d.quiet || e.Kind != event.Routine {
		fmt.Fprintln(d.to, e)
	}
}

func (d *runDisplay) sumUp(denials int64) {
	switch notice := event.Sink(d.show).Notice; {
	case d.flags != nil:
		notice("denied %s. The command chose these names; if you trust them, add: %s", text.Count(denials, "request"), strings.Join(d.flags, " "))
	case denials > 0:
		notice("denied %s", text.Count(denials, "request"))
	}
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9:/._-]+$`)

// allowFlag writes the flag for a service so that it can be pasted into a shell, though a task chose the URL.
func allowFlag(url string) string {
	return "--allow-host " + quoteWords(strings.TrimPrefix(url, "https://"))
}

// isNull reports whether f is the null device, which nohup leaves unreadable.
func isNull(f *os.File) bool {
	info, err := f.Stat()
	null, absent := os.Stat(os.DevNull)
	return err == nil && absent == nil && info.Mode()&os.ModeCharDevice != 0 && os.SameFile(info, null)
}

// guarded passes a guest's bytes to a pipe or file as they are, and to a terminal as text.
func guarded(f *os.File) io.WriteCloser {
	if isTerminal(f) {
		return terminal.Plain(f)
	}
	return unclosed{f}
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }
