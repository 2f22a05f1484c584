package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

func addGateFlags(flags *pflag.FlagSet, opts *app.GateOptions) {
	flags.BoolVar(&opts.Screen, "screen", false, "release only output in which the screen finds nothing private")
	flags.StringArrayVar(&opts.Patterns, "screen-pattern", nil, "also hold files that match the RE2 expression `RE`")
	flags.StringVar(&opts.Screener, "screener", "", "screen with your own program or script, in `FILE`")
	flags.StringVar(&opts.ScreenerImage, "screener-image", "", "run your screener on `IMAGE` (default busybox)")
	flags.StringVar(&opts.Label, "label", "", "count this screened run under `NAME` (default one count for all)")
	flags.Var(positive{(*sizeFlag)(&opts.Caps.Bytes)}, "max-released-bytes", fmt.Sprintf("hold a screened file larger than this (default %s)", text.Size(release.DefaultBytes)))
	flags.IntVar(&opts.Caps.Files, "max-released-files", 0, fmt.Sprintf("release at most `N` screened files (default %d)", release.DefaultFiles))
	flags.IntVar(&opts.Caps.Runs, "max-releases-per-day", 0, fmt.Sprintf("release from at most `N` screened runs a UTC day (default %d)", release.DefaultRuns))
	for _, name := range []string{"max-released-files", "max-releases-per-day"} {
		flags.Lookup(name).Value = positive{flags.Lookup(name).Value}
	}
	flags.DurationVar(&opts.Timeout, "gate-timeout", 0, "hold everything if the screen or quarantine takes longer than `TIME` (default 10m)")
	flags.BoolVar(&opts.Yes, "yes", false, "release the output of tier 3 without asking")
	if isTerminal(os.Stdin) {
		opts.Confirm = confirm
	}
}

// A positive is a cap for which a typed 0 must not be taken for the default.
type positive struct{ pflag.Value }

func (p positive) Set(typed string) error {
	err := p.Value.Set(typed)
	if err == nil && (p.String() == "" || p.String() == "0") {
		return errors.New("it must be at least 1")
	}
	return err
}

// gated runs a command that has no streams.
func (f *runFlags) gated(ctx context.Context, a *app.App) (int, *receipt.Receipt, error) {
	if f.tty || f.interactive {
		return 0, nil, fault.Invalid("-i and -t need a live channel, and there is none under --screen or at tiers 2 and 3; give input with --in")
	}
	// Reading a pipe to see whether it has anything could wait for ever.
	if info, err := os.Stdin.Stat(); err == nil && (info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 || info.Mode().IsRegular() && info.Size() > 0) {
		say("cordon: warning: stdin is not read, since this VM has no live channel; give input with --in")
	}
	return a.Run(ctx, f.RunOptions)
}

// screenedExit gives every failure of a screened run one exit code, signals included.
func screenedExit(err error) error {
	if err == nil {
		return nil
	}
	complain(err)
	return exitStatus(exitRunFailed)
}

func releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "release [RUN] [NAME...]",
		Short: "List what a gate held and released, or release by hand",
		Long: `RUN is a run_id, the start of one, an --out folder, or last, which is the default.
Each NAME is copied to released-by-hand in that folder, and recorded.`,
		Example: `  cordon release
  cordon release result 000002`,
		RunE: action(func(_ context.Context, a *app.App, args []string) error {
			if len(args) < 2 {
				return listHeld(a, append(args, "")[0])
			}
			paths, err := a.Release(args[0], args[1:])
			for _, path := range paths {
				fmt.Println(text.Escape(path))
			}
			return err
		}),
	}
}

func listHeld(a *app.App, run string) error {
	folder, byHand, err := a.Held(run)
	if err != nil {
		return err
	}
	say("Run %s, in %s.", folder.RunID, folder.Dir)
	if folder.Error != "" {
		say("It failed: %s", folder.Error)
	} else if folder.ExitStatus != nil {
		say("Its command exited with status %d.", *folder.ExitStatus)
	}
	for _, notice := range folder.Notices {
		if note, ok := strings.CutPrefix(notice, "[gate] "); ok {
			say("The gate notes: %s", text.Escape(note))
		}
	}
	var held, released []release.File
	for _, f := range folder.Files {
		if f.Released == "" {
			held = append(held, f)
		} else {
			released = append(released, f)
		}
	}
	if len(held) == 0 {
		say("Nothing is held.")
	} else if err := showHeld(held, byHand); err != nil {
		return err
	} else if len(released) > 0 {
		fmt.Println()
	}
	return showReleased(released)
}

// showReleased gives the names that the workload chose, which are in nothing that is released.
func showReleased(files []release.File) error {
	if len(files) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RELEASED AS\tSIZE\tORIGIN")
	for _, f := range files {
		fmt.Fprintf(table, "%s\t%s\t%s\n", text.Escape(f.Released), text.Size(f.Size), text.Escape(fmt.Sprintf("%.200s", f.Origin)))
	}
	return table.Flush()
}

func showHeld(held []release.File, byHand []release.ByHand) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSIZE\tORIGIN\tHELD BECAUSE")
	for _, f := range held {
		why := f.Held
		if why == "" {
			why = "the run was interrupted"
		}
		if slices.ContainsFunc(byHand, func(b release.ByHand) bool { return b.Name == f.Name }) {
			why += " (released by hand)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.Name, text.Size(f.Size), text.Escape(fmt.Sprintf("%.100s", f.Origin)), text.Escape(why))
	}
	return table.Flush()
}

func openCommand() *cobra.Command {
	var opts app.OpenOptions
	var record receiptFlags
	cmd := &cobra.Command{
		Use:   "open FILE",
		Short: "Rebuild a suspicious PDF, picture or text file as a harmless one",
		Long: `Reads the file in a sealed VM at tier 2, which hands back only pixels or plain
text. Cordon writes a new file from those, and prints its path.`,
		Example: "  cordon open suspicious.pdf",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, a *app.App, args []string) error {
			if err := errors.Join(record.check(args[0]), a.CheckState("releases")); err != nil {
				return err
			}
			path, r, err := a.OpenFile(ctx, args[0], opts)
			unsaved := record.write(a, r)
			if err == nil {
				fmt.Println(text.Escape(path))
			}
			return errors.Join(err, unsaved)
		}),
	}
	cmd.Flags().StringVar(&opts.Out, "out", "", "write to `DIR` (default FILE.opened)")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 0, "give up after `TIME` (default 10m)")
	addVMFlags(cmd.Flags(), &opts.VM)
	record.add(cmd.Flags())
	return cmd
}

// showGates is the part of -v that is about the gates.
func showGates(r *receipt.Release) {
	if r == nil {
		return
	}
	for i, gate := range []*receipt.Gate{r.Quarantine, r.Screen} {
		if gate != nil {
			say("%s: program %s", []string{"quarantine", "screen"}[i], gate.Program.Short())
			showCertificate(gate.Certificate)
		}
	}
}
