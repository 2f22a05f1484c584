package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

func addGateFlags(flags *pflag.FlagSet, opts *cordon.Options) {
	flags.BoolVar(&opts.Screen, "screen", false, "release only output in which the screen finds nothing private")
	flags.StringArrayVar(&opts.ScreenPatterns, "screen-pattern", nil, "also hold files that match the RE2 expression `RE`")
	flags.StringVar(&opts.Screener, "screener", "", "screen with your own program or script, in `FILE`")
	flags.StringVar(&opts.ScreenerImage, "screener-image", "", "run your screener on `IMAGE` (default busybox)")
	flags.StringVar(&opts.Label, "label", "", "count this screened run under `NAME` (default one count for all)")
	flags.Var(positive{(*sizeFlag)(&opts.MaxReleasedBytes)}, "max-released-bytes", fmt.Sprintf("hold a screened file larger than this (default %s)", text.Size(release.DefaultBytes)))
	flags.IntVar(&opts.MaxReleasedFiles, "max-released-files", 0, fmt.Sprintf("release at most `N` screened files (default %d)", release.DefaultFiles))
	flags.IntVar(&opts.MaxReleasesPerDay, "max-releases-per-day", 0, fmt.Sprintf("release from at most `N` screened runs a UTC day (default %d)", release.DefaultRuns))
	for _, name := range []string{"max-released-files", "max-releases-per-day"} {
		flags.Lookup(name).Value = positive{flags.Lookup(name).Value}
	}
	flags.DurationVar(&opts.GateTimeout, "gate-timeout", 0, "hold everything if the screen or quarantine takes longer than `TIME` (default 10m)")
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
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			folder, err := release.Find(h.Home, append(args, "")[0])
			if err != nil {
				return err
			}
			if len(args) < 2 {
				return listHeld(h, folder)
			}
			return releaseByHand(h, folder, args[1:])
		}),
	}
}

// releaseByHand releases held files, on the record, and prints their paths.
func releaseByHand(h *host.Host, folder *release.Folder, names []string) (err error) {
	held := make([]release.File, len(names))
	for i, name := range names {
		if held[i], err = folder.Held(name); err != nil {
			return err
		}
	}
	for _, f := range held {
		path, err := folder.ReleaseByHand(h.Home, f, time.Now())
		if err != nil {
			return err
		}
		if fmt.Println(text.Escape(path)); folder.Hostile(f) {
			h.Events.Notice("warning: %s is an original from quarantine, not a rebuilt copy; treat it as hostile, and do not open it here", f.Name)
		}
	}
	return nil
}

func listHeld(h *host.Host, folder *release.Folder) error {
	byHand, err := folder.ReleasedByHand(h.Home)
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
	return printTable("RELEASED AS\tSIZE\tORIGIN", files, func(f release.File) []any {
		return []any{f.Released, text.Size(f.Size), fmt.Sprintf("%.200s", f.Origin)}
	})
}

func showHeld(held []release.File, byHand []release.ByHand) error {
	return printTable("NAME\tSIZE\tORIGIN\tHELD BECAUSE", held, func(f release.File) []any {
		why := cmp.Or(f.Held, "the run was interrupted")
		if slices.ContainsFunc(byHand, func(b release.ByHand) bool { return b.Name == f.Name }) {
			why += " (released by hand)"
		}
		return []any{f.Name, text.Size(f.Size), fmt.Sprintf("%.100s", f.Origin), why}
	})
}

func openCommand() *cobra.Command {
	var opts cordon.Options
	var record receiptFlags
	cmd := &cobra.Command{
		Use:   "open FILE",
		Short: "Rebuild a suspicious PDF, picture or text file as a harmless one",
		Long: `Reads the file in a sealed VM, which hands back only pixels or plain
text. Cordon writes a new file from those, and prints its path.`,
		Example: "  cordon open suspicious.pdf",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			if err := record.check(args[0]); err != nil {
				return err
			}
			path, r, err := cordon.OpenFile(ctx, config, args[0], opts)
			unsaved := record.write(r)
			if path != "" {
				fmt.Println(text.Escape(path))
			}
			return errors.Join(err, unsaved)
		}),
	}
	cmd.Flags().StringVar(&opts.Out, "out", "", "write to `DIR` (default FILE.opened)")
	cmd.Flags().DurationVar(&opts.GateTimeout, "timeout", 0, "give up after `TIME` (default 10m)")
	addVMFlags(cmd.Flags(), &opts)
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
