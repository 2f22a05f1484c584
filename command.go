package cordon

import (
	"context"
	"errors"
	"io"
	"time"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/terminal"
)

// A Command is one Linux command in one sealed VM. Each field is the flag of cordon
// run that has its name, and the zero value is that flag's default.
type Command struct {
	Options
	Args       []string // by default the image's Entrypoint and Cmd
	Image      string   // a name, reference or archive; "" for the base image
	Inputs     []string // [NAME=]PATH
	Env        []string // NAME=VALUE
	User       string   // USER[:GROUP]; by default the image's
	Dir        string   // the working folder; by default /work with Work, or else the image's
	AllowHosts []string // a host, *.host or service URL
	Tier       *int     // by default 0, or 1 with AllowHosts
	Work       string   // a folder to work on a copy of
	SaveImage  string   // a name to keep the root under, if the command succeeds

	Memory, Disk, MaxRequests int64
	CPUs                      int
	Timeout                   time.Duration

	// Behind a gate, Stdin is not read and the others become files in Out, unless Interactive refuses that.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Interactive    bool
	// Terminal, if set, is called just before the VM is made. The command gets a
	// terminal, whose input and output are what it returns.
	Terminal func() (io.ReadWriter, *Terminal, error)
}

type (
	// A Terminal has the Size of a command's terminal, and a channel, Resized, of its later ones.
	Terminal = vm.Terminal
	// A TerminalSize is in characters.
	TerminalSize = terminal.Size
)

// Run runs a command, which needs no endorsement since the caller chose it. It
// returns the command's exit status, which under the screen is always 0.
func Run(ctx context.Context, cfg Config, c Command) (status int, r *Receipt, err error) {
	h, err := cfg.host()
	if err != nil {
		return 0, nil, err
	}
	work := new(run.Command)
	own, err := c.prepare(ctx, h, work)
	if err != nil {
		return 0, nil, err
	}
	seen := witness{details: journal.Details{Image: c.Image, Command: c.Args}}
	h.Events = seen.before(h.Events)
	begun := ""
	work.Begun = func(run string) { // so that a killed run has its command too
		begun = run
		_ = h.Journal.Keep(run, journal.Details{Image: c.Image, Command: c.Args}) // a failure is told of at the end
	}
	r, err = execute(ctx, h, cfg.Journal, own, c.Options, c.live, work)
	if begun != "" && r == nil {
		_ = h.Journal.Forget(begun) // or --forget will
	} else if begun != "" {
		seen.keep(h, r.record)
	}
	return work.Exit, r, withoutStep(err)
}

// prepare fills in work, and returns the contract to do it under.
func (c *Command) prepare(ctx context.Context, h *host.Host, work *run.Command) (contract.Own, error) {
	c.AnyFile = true
	*work = run.Command{Names: map[string]string{}, Env: c.Env, User: c.User, Dir: c.Dir, Work: c.Work, SaveImage: c.SaveImage,
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Terminal: c.Terminal}
	own, err := c.contract(ctx, h, work)
	if flaw, ok := errors.AsType[*contract.Error](err); ok {
		err = fault.Invalid("%w", flaw.Err)
	}
	return own, err
}

// withoutStep words err for a caller who knows of no step.
func withoutStep(err error) error {
	if step, ok := errors.AsType[run.StepError](err); ok {
		return step.Err
	}
	return err
}

// execute does one piece of work under a contract of the caller's own.
func execute(ctx context.Context, h *host.Host, logged bool, own contract.Own, opts Options, adjust func(*plan.Request), work run.Work) (*Receipt, error) {
	endorsed, err := h.Trust.Own(own)
	if err != nil {
		return nil, err
	}
	runner, err := (&Bundle{host: h, journal: logged, content: new(bundle.Bundle)}).runner(endorsed, own.Contract().Funcs()[0].Name, opts, adjust)
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	defer runner.Network.Close()
	record, err := runner.Execute(ctx, work)
	return receiptOf(record), err
}

// live notes any part of the command that would go around a gate.
func (c *Command) live(r *plan.Request) {
	const only = " cannot be used: files go in by --in and come out by --out, and nothing else does"
	switch {
	case c.Interactive || c.Terminal != nil:
		r.Ungated = "-i and -t need a live channel, and there is none; give input with --in"
	case c.Work != "":
		r.Ungated = "--work" + only
	case c.SaveImage != "":
		r.Ungated = "--save-image" + only
	}
}
