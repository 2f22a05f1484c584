package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/worktree"
)

const whichRun = `RUN is a run's ID, the start of one, or last. The default is the last run on the
folder that you are in. If that is in doubt, the runs are listed for you to choose.`

func changesCommand() *cobra.Command {
	var stat, list, discard bool
	cmd := &cobra.Command{
		Use:     "changes [RUN]",
		Short:   "Show what a run changed in its --work folder, as a diff",
		Long:    whichRun,
		Example: "  cordon changes\n  cordon changes --stat\n  cordon changes --discard last\n  cordon changes | git apply --include 'src/*'",
		Args:    arguments(0, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			if list && len(args) > 0 {
				return fault.Invalid("--list shows all runs, and takes no RUN")
			} else if list {
				return listChanges(h.Changes)
			}
			if discard {
				return discardChanges(h, strings.Join(args, ""))
			}
			changes, err := h.Changes.Load(strings.Join(args, ""))
			if err != nil {
				return err
			}
			defer changes.Close()
			switch {
			case stat:
				err = changes.WriteStat(os.Stdout)
			case isTerminal(os.Stdout):
				err = changes.Display(ctx, os.Stdout)
			default:
				err = changes.WritePatch(ctx, os.Stdout)
			}
			if err == nil {
				summary := changes.Summary()
				sayChanges("Run %s, in %s: %s.", summary)
				if !summary.Empty() {
					sayCommits(summary)
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&stat, "stat", false, "list the files, without their content")
	cmd.Flags().BoolVar(&list, "list", false, "list the runs whose changes are kept")
	cmd.Flags().BoolVar(&discard, "discard", false, "forget the changes of RUN, without applying them")
	cmd.MarkFlagsMutuallyExclusive("stat", "list", "discard")
	return cmd
}

func applyCommand() *cobra.Command {
	var branch string
	cmd := &cobra.Command{
		Use:     "apply [RUN]",
		Short:   "Write a run's changes to its --work folder, all or nothing",
		Long:    whichRun,
		Example: "  cordon apply\n  cordon apply --branch agent/fix",
		Args:    arguments(0, 1),
	}
	cmd.RunE = action(func(ctx context.Context, h *host.Host, args []string) error {
		if cmd.Flags().Changed("branch") { // an empty name must not write the files
			return makeBranch(ctx, h, strings.Join(args, ""), branch)
		}
		summary, err := h.Changes.Apply(ctx, strings.Join(args, ""), h.Events.Notice)
		if err != nil {
			return err
		}
		sayChanges("Applied run %s to %s: %s.", summary)
		if summary.Commits > 0 && !summary.Empty() {
			say("That wrote the files only, and forgot the run's %s: --branch keeps commits.", text.Count(summary.Commits, "commit"))
		}
		return nil
	})
	cmd.Flags().StringVar(&branch, "branch", "", "add the run's commits as a new branch `NAME`, and leave the files alone")
	return cmd
}

func makeBranch(ctx context.Context, h *host.Host, run, name string) error {
	b, err := h.Changes.Branch(ctx, run, name, h.Events.Notice)
	if err != nil {
		return err
	}
	say("Made the branch %s in %s, with %s from run %s.", name, b.Dir, text.Count(b.Commits, "commit"), b.Run)
	sayActive(b.Active)
	if b.Uncommitted != nil {
		say("The run is still kept, since the branch lacks what it did not commit: %s. See cordon changes %s.", files.Some(b.Uncommitted), b.Run)
	}
	return nil
}

func discardChanges(h *host.Host, run string) error {
	if run == "" {
		return fault.Invalid("--discard needs a RUN: an ID from cordon changes --list, or last")
	}
	id, err := h.Changes.Discard(run, h.Events.Notice)
	if err == nil {
		say("Discarded run %s.", id)
	}
	return err
}

// sayChanges fills format with the run, its folder and its counts.
func sayChanges(format string, s worktree.Summary) {
	if s.Empty() && s.Commits > 0 {
		say("Run %s changed no file in %s.", s.Run, s.Dir)
		sayCommits(s)
		return
	} else if s.Empty() {
		say("The last run on %s, %s, changed nothing or has been applied or discarded. For other runs, see cordon changes --list.", s.Dir, s.Run)
		return
	}
	say(format, s.Run, s.Dir, s)
	sayActive(s.Active)
}

func sayCommits(s worktree.Summary) {
	if s.Commits > 0 {
		say("It made %s: for a branch, run cordon apply %s --branch NAME", text.Count(s.Commits, "commit"), s.Run)
	}
}

func sayActive(names []string) {
	if len(names) > 0 {
		say("Read these with care, as tools on this machine may run them unasked: %s", files.Some(names))
	}
}

func listChanges(changes *worktree.Store) error {
	runs, err := changes.List()
	if len(runs) == 0 && err == nil {
		say("No changes are kept.")
		return nil
	}
	return cmp.Or(printTable("RUN\tADDED\tMODIFIED\tDELETED\tFOLDER", runs, func(run worktree.Summary) []any {
		return []any{run.Run, run.Added, run.Modified, run.Deleted, run.Dir}
	}), err)
}
