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

// attached gives the command Cordon's own streams or its terminal, and calls run with events going to d.
func (f *runFlags) attached(ctx context.Context, d *runDisplay, run func(context.Context, cordon.Config) (int, error)) (int, error) {
	if f.Interactive || !isTerminal(os.Stdin) && !isNull(os.Stdin) {
		f.Stdin = os.Stdin
	}
	stdout, stderr := guarded(os.Stdout), guarded(os.Stderr)
	defer stdout.Close()
	defer stderr.Close()
	f.Stdout, f.Stderr = stdout, stderr

	ctx, quit := context.WithCancel(ctx)
	defer quit()
	d.quiet, d.to = f.quiet, os.Stderr
	defer d.close()
	if f.tty {
		f.Env = append([]string{"TERM=xterm-256color"}, f.Env...) // what the filter lets through
		f.Terminal = func() (io.ReadWriter, *cordon.Terminal, error) { return d.openTerminal(quit) }
	}
	cfg := config
	cfg.Events = d.show
	return run(ctx, cfg)
}

// A runDisplay shows a command's events, and gathers the flags that would have allowed what was denied.
type runDisplay struct {
	quiet   bool
	sandbox string // if the command is in one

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
		remedy := allowFlag(e.Allow)
		if d.flags = append(d.flags, remedy); d.sandbox != "" {
			remedy = strings.Replace(remedy, "--allow-host", "cordon sandbox allow "+d.sandbox, 1)
		}
		e.Text = fmt.Sprintf("denied %s (%s would allow it)", e.Request, remedy)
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
