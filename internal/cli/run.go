package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/text"
)

// The exit codes that run keeps for itself.
const (
	exitTimedOut  = 124
	exitRunFailed = 125
	exitSignalled = 128
)

// exitNotFound is the status of a command, or of its shell, that lacks a program.
const exitNotFound = 127

type runFlags struct {
	cordon.Command
	tier     int
	tty      bool
	quiet    bool
	envFiles []string
	receipt  receiptFlags
}

func runCommand() *cobra.Command {
	var f runFlags
	var profile profileFlags
	cmd := &cobra.Command{
		Use:   "run [flags] [-- COMMAND...]",
		Short: "Run a Linux command in a sealed VM",
		Long: `The VM has no network adapter. Inputs are read-only under /in, and what the
command writes to /out is delivered to --out. With no command, the image's own
Entrypoint and Cmd run.

Exits as the command did, or 124 (timed out), 125 (Cordon failed or refused),
126 (cannot be run), 127 (not found), or 128 plus a signal. With --screen it
exits only 0 or 125.`,
		Example: `  cordon run --in data=./folder --out result -- sh -c 'wc -l /in/data/* > /out/lines'
  cordon run --image python:3.12-slim -- python3 -c 'print(6 * 7)'`,
		Args:        cobra.ArbitraryArgs,
		Annotations: map[string]string{passesExit: "yes"},
	}
	cmd.RunE = action(func(ctx context.Context, h *host.Host, args []string) error {
		if err := checkNoVolume(cmd, args, 0); err != nil {
			return err
		}
		saved, err := profile.use(ctx, h, cmd.Flags())
		if err != nil {
			return err
		}
		if f.Args = args; len(args) == 0 {
			f.Args = saved
		}
		if err = f.complete(ctx, cmd.Flags()); err == nil {
			err = f.run(ctx)
		}
		if f.Screen {
			return screenedExit(err)
		}
		return err
	})
	cmd.Flags().SetInterspersed(false) // the command's flags are its own
	profile.add(cmd.Flags())
	f.add(cmd.Flags())
	cmd.SetFlagErrorFunc(explainDockerFlag)
	return cmd
}

func (f *runFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.Image, "image", "", "the root filesystem: a name, an OCI reference or an archive, as `IMAGE` (default busybox)")
	flags.StringArrayVar(&f.Inputs, "in", nil, "show a file or folder, read-only, at /in/NAME: `[NAME=]PATH`")
	f.addProcess(flags, "/work with --work, or the image's", "the image's")
	flags.IntVar(&f.tier, "tier", 0, "how little to trust the command, `N` from 0 to 3 (default 0, or 1 with --allow-host)")
	flags.StringArrayVar(&f.AllowHosts, "allow-host", nil, "let the command reach `HOST` over HTTPS; or *.HOST, or a service URL")
	flags.Int64Var(&f.MaxRequests, "max-requests", 0, "allow at most `N` requests (default 100000)")
	flags.StringVar(&f.Work, "work", "", "work on a copy of `DIR`, at /work; see cordon changes and cordon apply")
	flags.StringVar(&f.SaveImage, "save-image", "", "if the command succeeds, keep its root filesystem as the image `NAME`")
	flags.VarP((*sizeFlag)(&f.Memory), "memory", "m", "memory (default 512MiB)")
	flags.Var((*sizeFlag)(&f.Disk), "disk", "space for all that the command writes (default 4GiB)")
	flags.IntVar(&f.CPUs, "cpus", 0, "give it `N` processors (default 1)")
	addFileFlags(flags, &f.Options)
	addVMFlags(flags, &f.Options)
	addGateFlags(flags, &f.Options)
	addEgressFlags(flags, &f.Options)
	f.receipt.add(flags)
}

// addProcess adds the flags that sandbox exec has too. dir and user describe their defaults.
func (f *runFlags) addProcess(flags *pflag.FlagSet, dir, user string) {
	flags.StringArrayVarP(&f.Env, "env", "e", nil, "set a variable: `NAME=VALUE`")
	flags.StringArrayVar(&f.envFiles, "env-file", nil, "set the variables in `FILE`, one NAME=VALUE a line")
	flags.StringVarP(&f.Dir, "workdir", "w", "", "start the command in the VM's folder `PATH` (default "+dir+")")
	flags.StringVarP(&f.User, "user", "u", "", "run the command as `USER[:GROUP]`, by name or number (default "+user+")")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "leave out Cordon's progress and advice, but not warnings or errors")
	flags.BoolVarP(&f.Interactive, "interactive", "i", false, "pass on stdin even if it is a terminal")
	flags.BoolVarP(&f.tty, "tty", "t", false, "give the command a terminal; Ctrl-] twice stops it")
	flags.DurationVar(&f.Timeout, "timeout", 0, "stop the command after `TIME` (default never)")
}

func addVMFlags(flags *pflag.FlagSet, opts *cordon.Options) {
	flags.StringVar(&opts.Kernel, "kernel", "", "boot VMs with the kernel image or .deb in `FILE`")
	flags.StringVar(&opts.QEMUPin, "qemu-pin", "", "refuse unless QEMU's binary has this `DIGEST`")
	flags.StringVar(&opts.Accel, "accel", "", "run VMs under `kvm` with no fallback, under tcg (emulation), or auto (default $CORDON_ACCEL, or auto)")
	flags.BoolVar(&opts.AllowEmulation, "allow-emulation", false, "run tiers 2 and 3 without KVM, though emulation is not a security boundary")
	flags.BoolVar(&opts.AllowUnmeasured, "allow-unmeasured", false, "run tiers 2 and 3 and the screen on Hyper-V, which cannot show that a VM has no live channel")
}

// complete checks the flags of a new VM, and puts into its Command what they say.
func (f *runFlags) complete(ctx context.Context, flags *pflag.FlagSet) error {
	if flags.Changed("tier") {
		f.Tier = &f.tier
	}
	if f.Dir != "" && !strings.HasPrefix(f.Dir, "/") {
		return fault.Invalid("-w %s: write an absolute path in the VM, such as /work/src; to work on a folder of yours, use --work", f.Dir)
	}
	return f.readEnv(ctx)
}

func (f *runFlags) readEnv(ctx context.Context) error {
	for _, variable := range f.Env {
		if name, _, ok := strings.Cut(variable, "="); !ok || name == "" {
			return fault.Invalid("-e %s: write NAME=VALUE; Cordon passes on nothing of your environment by itself", variable)
		}
	}
	fromFiles, err := interruptible(ctx, func() ([]string, error) { return readEnvFiles(f.envFiles) })
	f.Env = slices.Concat(fromFiles, f.Env)
	return err
}

func (f *runFlags) run(ctx context.Context) error {
	if err := f.receipt.check(f.envFiles...); err != nil {
		return err
	}
	var r *cordon.Receipt
	d := new(runDisplay)
	status, err := f.attached(ctx, d, func(ctx context.Context, cfg cordon.Config) (status int, err error) {
		if status, r, err = cordon.Run(ctx, cfg, f.Command); r != nil {
			d.sumUp(contents(r).Denials)
		}
		return status, err
	})
	if status == exitNotFound {
		say("cordon: status 127 means that a program was not found. The image is %s: choose one that has it with --image", cmp.Or(f.Image, "busybox, the default"))
	}
	if err = errors.Join(err, f.receipt.write(r)); err != nil || status == 0 {
		return err
	}
	return exitStatus(status)
}

// An exitStatus is the error of a command that has said all there is to say.
type exitStatus int

func (exitStatus) Error() string { return "the command failed" }

// passesExit annotates a command whose own exit codes must not be mistaken for its guest's.
const passesExit = "passes-exit"

func runExitCode(ctx context.Context, err error) int {
	if stopped, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		return exitSignalled + int(stopped)
	}
	if errors.Is(err, cordon.ErrTimedOut) {
		return exitTimedOut
	}
	return exitRunFailed
}

// A sizeFlag is a count of bytes, typed as "512MiB" or "2g".
type sizeFlag int64

func (s *sizeFlag) Set(typed string) error {
	n, err := text.ParseSize(typed)
	*s = sizeFlag(n)
	return err
}

func (s *sizeFlag) String() string {
	if *s == 0 {
		return ""
	}
	return strconv.FormatInt(int64(*s), 10) // exact, since a profile saves it
}

func (*sizeFlag) Type() string { return "SIZE" }
