package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/terminal"
	"example.com/cordon/internal/text"
)

// The exit codes that run keeps for itself.
const (
	exitTimedOut  = 124
	exitRunFailed = 125
	exitSignalled = 128
)

type runFlags struct {
	app.RunOptions
	tier        int
	interactive bool
	receipt     receiptFlags
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a Linux command in a sealed VM",
		Long: `The VM has no network adapter. Inputs are read-only under /in, and what the
command writes to /out is delivered to --out.

Exits as the command did, or 124 (timed out), 125 (Cordon failed or refused),
126 (cannot be run), 127 (not found), or 128 plus a signal.`,
		Example: `  cordon run --in data=./folder --out result -- sh -c 'wc -l /in/data/* > /out/lines'
  cordon run --image python:3.12-slim -- python3 -c 'print(6 * 7)'`,
		Args:        arguments(1, 1<<20),
		Annotations: map[string]string{passesExit: "yes"},
	}
	cmd.RunE = action(func(ctx context.Context, a *app.App, args []string) error {
		if f.Command = args; cmd.Flags().Changed("tier") {
			f.Tier = &f.tier
		}
		return f.run(ctx, a)
	})
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the command's flags are its own
	flags.StringVar(&f.Image, "image", "", "the root filesystem: a name, an OCI reference or an archive, as `IMAGE` (default busybox)")
	flags.StringArrayVar(&f.Inputs, "in", nil, "show a file or folder, read-only, at /in/NAME: `[NAME=]PATH`")
	flags.StringArrayVarP(&f.Env, "env", "e", nil, "set a variable: `NAME=VALUE`")
	flags.IntVar(&f.tier, "tier", 0, "how little to trust the command, `N` from 0 to 3")
	flags.BoolVarP(&f.interactive, "interactive", "i", false, "pass on stdin even if it is a terminal")
	flags.VarP((*sizeFlag)(&f.Memory), "memory", "m", "memory (default 512MiB)")
	flags.Var((*sizeFlag)(&f.Disk), "disk", "space for all that the command writes (default 4GiB)")
	flags.IntVar(&f.CPUs, "cpus", 0, "give it `N` processors (default 1)")
	flags.DurationVar(&f.Timeout, "timeout", 0, "stop the command after `TIME` (default never)")
	addFileFlags(flags, &f.CallOptions)
	addVMFlags(flags, &f.VM)
	f.receipt.add(flags)
	return cmd
}

func addVMFlags(flags *pflag.FlagSet, opts *app.VMOptions) {
	flags.StringVar(&opts.Kernel, "kernel", "", "boot VMs with the kernel image or .deb in `FILE`")
	flags.StringVar(&opts.Pin, "qemu-pin", "", "refuse unless QEMU's binary has this `DIGEST`")
}

func (f *runFlags) run(ctx context.Context, a *app.App) error {
	for _, variable := range f.Env {
		if name, _, ok := strings.Cut(variable, "="); !ok || name == "" {
			return fault.Invalid("-e %s: write NAME=VALUE; Cordon passes on nothing of your environment by itself", variable)
		}
	}
	if err := f.receipt.check(); err != nil {
		return err
	}
	if f.interactive || !isTerminal(os.Stdin) {
		f.Stdin = os.Stdin
	}
	stdout, stderr := guarded(os.Stdout), guarded(os.Stderr)
	f.Stdout, f.Stderr = stdout, stderr
	status, r, err := a.Run(ctx, f.RunOptions)
	stdout.Close()
	stderr.Close()
	if err = errors.Join(err, f.receipt.write(r)); err != nil || status == 0 {
		return err
	}
	return exitStatus(status)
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

// An exitStatus is the error of a command that has said all there is to say.
type exitStatus int

func (exitStatus) Error() string { return "the command failed" }

// passesExit annotates a command whose own exit codes must not be mistaken for its guest's.
const passesExit = "passes-exit"

func runExitCode(ctx context.Context, err error) int {
	if stopped, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		return exitSignalled + int(stopped)
	}
	if errors.Is(err, app.ErrTimedOut) {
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
	return text.Size(int64(*s))
}

func (*sizeFlag) Type() string { return "SIZE" }
