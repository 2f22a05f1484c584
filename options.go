package cordon

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/trust"
)

// Options are the caller's choices for a function. Each is the flag of cordon
// call that has its name, and the zero value is that flag's default.
type Options struct {
	Routes   []string      // SERVICE_URL=TARGET_URL
	CAFiles  []string      // more root certificates to trust
	Proxy    string        // the URL of an HTTP proxy
	Secrets  []string      // NAME@HOST, with the value in this process's $NAME
	OAuth    []string      // HOST=TOKEN_URL, with the client in this process's $CORDON_OAUTH_ variables
	Retry    int           // how many times to repeat a request after a 429 or 503
	Timing   string        // "turns", "padded", "full" (use it if you call in a loop) or "open"
	Deadline time.Duration // refuse if the steps could take longer
	Jobs     int           // how many elements of an each run at once

	// Root is the folder that an input's file and dir values must be under, and
	// where relative paths start. Without one, an input can name no file.
	Root string
	// AnyFile, without a Root, lets an input name any file or data disk, as on the command line.
	AnyFile bool
	// Out is the folder for a result's files. A function that returns any needs it.
	Out              string
	Include, Exclude []string
	// Inline, in place of those five, has the JSON of a Call hold the content of each
	// file and dir, as cordon serve does. It implies Ungated.
	Inline bool

	Accel           string // "kvm", "tcg" or "auto"; by default $CORDON_ACCEL
	Kernel, QEMUPin string // by default $CORDON_KERNEL and $CORDON_QEMU_PIN
	AllowEmulation  bool   // run tiers 2 and 3 without KVM
	AllowUnmeasured bool   // run tiers 2 and 3 and the screen on Hyper-V
	Yes             bool   // release the output of tier 3, which is otherwise held
	// Confirm, without Yes, is asked whether to release the output of tier 3.
	Confirm     func(ctx context.Context, question string) bool
	GateTimeout time.Duration
	// Ungated refuses a function whose output would go through the screen or quarantine, and so has no result.
	Ungated bool

	// Screen releases only what the screen passes. The fields after it need it.
	Screen                              bool
	ScreenPatterns                      []string
	Screener, ScreenerImage, Label      string
	MaxReleasedBytes                    int64
	MaxReleasedFiles, MaxReleasesPerDay int

	lasting string // the salt of a sandbox, if they are one's
}

func (o Options) request() (plan.Request, error) {
	timing, err := engine.ParseTiming(o.Timing)
	r := plan.Request{
		Timing: timing, Deadline: o.Deadline, Jobs: o.Jobs, Out: o.Out, Screen: o.Screen,
		Files:   files.Filter{Root: o.Root, Anywhere: o.AnyFile, Inline: o.Inline, Include: o.Include, Exclude: o.Exclude},
		Network: egress.Config{Routes: o.Routes, CAFiles: o.CAFiles, Proxy: o.Proxy, Secrets: o.Secrets, OAuth: o.OAuth, Retries: o.Retry, Lasting: o.lasting},
		Gate: plan.GateOptions{Patterns: o.ScreenPatterns, Screener: o.Screener, ScreenerImage: o.ScreenerImage, Label: o.Label, Timeout: o.GateTimeout,
			Caps: release.Caps{Bytes: o.MaxReleasedBytes, Files: o.MaxReleasedFiles, Runs: o.MaxReleasesPerDay}},
	}
	if o.Inline && (o.Root != "" || o.AnyFile || o.Out != "" || len(o.Include)+len(o.Exclude) > 0) {
		return r, fault.Invalid("with Inline, files have no path: leave out Root, AnyFile, Out, Include and Exclude")
	}
	if o.Ungated || o.Inline {
		r.Ungated = "a function has no result to return; use cordon call"
	}
	return r, err
}

func (o Options) hypervisor(h *host.Host) (*vm.Hypervisor, error) {
	opts := host.VMOptions{Kernel: cmp.Or(o.Kernel, os.Getenv("CORDON_KERNEL")), AllowEmulation: o.AllowEmulation, AllowUnmeasured: o.AllowUnmeasured,
		Accel: machine.Accel(cmp.Or(o.Accel, os.Getenv("CORDON_ACCEL"), string(machine.Auto)))}
	if !slices.Contains([]machine.Accel{machine.Auto, machine.KVM, machine.TCG}, opts.Accel) {
		return nil, fault.Invalid("the accelerator (--accel or $CORDON_ACCEL) is %q: choose kvm, tcg or auto", opts.Accel)
	}
	if pin := cmp.Or(o.QEMUPin, os.Getenv("CORDON_QEMU_PIN")); pin != "" {
		var err error
		if opts.Pin, err = digest.Parse(pin); err != nil {
			return nil, fault.Invalid("the pin of QEMU: %w", err)
		}
	}
	return h.Hypervisor(opts), nil
}

// runner plans calls of an endorsed function. adjust, if set, adds to the request what no option says.
func (b *Bundle) runner(endorsed *trust.Endorsed, function string, o Options, adjust func(*plan.Request)) (*run.Runner, error) {
	request, err := o.request()
	if err != nil {
		return nil, err
	}
	request.Network.Notice = b.host.Events.Notice
	if adjust != nil {
		adjust(&request)
	}
	cfg := run.Config{Host: b.host, Log: b.journal, Confirm: o.Confirm}
	if cfg.Plan, err = plan.New(endorsed, function, request, run.ThisMachine()); err != nil {
		return nil, err
	}
	if cfg.Machines, err = o.hypervisor(b.host); err != nil {
		return nil, err
	}
	if cfg.Network, err = egress.New(cfg.Plan.Network); err != nil {
		return nil, err
	}
	var services []policy.Service
	for _, f := range endorsed.Analysis().Functions {
		for _, e := range f.Exposures {
			services = append(services, e.Parsed)
		}
	}
	for _, unused := range cfg.Network.Unused(services) {
		b.host.Events.Notice("warning: %s", unused)
	}
	if o.Yes {
		cfg.Confirm = func(context.Context, string) bool { return true }
	}
	return run.New(cfg, b.content.Blob)
}
