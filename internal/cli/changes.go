package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/worktree"
)

const whichRun = `RUN is a run's ID, the start of one, or last. The default is the last run on the
folder that you are in. If that is in doubt, the runs are listed for you to choose.

NAME is a sandbox. Its changes count from what was last applied, and apply writes
what cordon changes last showed, if you have looked since then.`

// changeSource is a run or a sandbox.
type changeSource interface {
	Changes(context.Context) (*cordon.Changes, error)
	Apply(context.Context) (cordon.ChangeSummary, error)
	Branch(ctx context.Context, name string) (cordon.Branch, error)
}

// sourceOf returns what args name, and the word for it.
func sourceOf(h *host.Host, args []string) (source changeSource, kind string) {
	name := strings.Join(args, "")
	if s, err := cordon.OpenSandbox(config, name); err == nil {
		return s, "sandbox"
	}
	if name == "" {
		mentionSandboxes(h)
	}
	return keptRun{h, name}, "run"
}

// mentionSandboxes keeps an answer about runs from passing for one about the sandboxes on this folder.
func mentionSandboxes(h *host.Host) {
	here, _ := os.Getwd() // or no folder matches
	for _, f := range lasting.All(h.Home) {
		if r, err := f.Read(); err == nil && r.Settings.Work != "" {
			if within, _ := filepath.Rel(r.Settings.Work, here); filepath.IsLocal(within) {
				say("The sandbox %s works on this folder, and counts only if you name it: cordon changes %[1]s", f.Name)
			}
		}
	}
}

type keptRun struct {
	*host.Host
	name string
}

func (r keptRun) Changes(context.Context) (*cordon.Changes, error) {
	return r.Host.Changes.Load(r.name)
}

func (r keptRun) Apply(ctx context.Context) (cordon.ChangeSummary, error) {
	return r.Host.Changes.Apply(ctx, r.name, r.Events.Notice)
}

func (r keptRun) Branch(ctx context.Context, name string) (cordon.Branch, error) {
	return r.Host.Changes.Branch(ctx, r.name, name, r.Events.Notice)
}

func changesCommand() *cobra.Command {
	var stat, list, discard bool
	cmd := &cobra.Command{
		Use:     "changes [RUN | NAME]",
		Short:   "Show what a run or a sandbox changed in its --work folder, as a diff",
		Long:    whichRun,
		Example: "  cordon changes\n  cordon changes --stat\n  cordon changes --discard last\n  cordon changes | git apply --include 'src/*'",
		Args:    arguments(0, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			if list && len(args) > 0 {
				return fault.Invalid("--list shows all runs, and takes no RUN")
			} else if list {
				return listChanges(h.Changes)
			}
			source, kind := sourceOf(h, args)
			if discard && kind != "run" {
				return fault.Invalid("a sandbox's changes are on its disk: undo them there, or use cordon sandbox rm --force")
			} else if discard {
				return discardChanges(h, strings.Join(args, ""))
			}
			changes, err := source.Changes(ctx)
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
				sayChanges(strings.ToUpper(kind[:1])+kind[1:]+" %s, in %s: %s.", kind, summary)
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
		Use:     "apply [RUN | NAME]",
		Short:   "Write the changes of a run or a sandbox to its --work folder, all or nothing",
		Long:    whichRun,
		Example: "  cordon apply\n  cordon apply --branch agent/fix",
		Args:    arguments(0, 1),
	}
	cmd.RunE = action(func(ctx context.Context, h *host.Host, args []string) error {
		source, kind := sourceOf(h, args)
		if cmd.Flags().Changed("branch") { // an empty name must not write the files
			return makeBranch(ctx, source, kind, branch)
		}
		summary, err := source.Apply(ctx)
		if err != nil {
			return err
		}
		sayChanges("Applied "+kind+" %s to %s: %s.", kind, summary)
		if summary.Commits > 0 && !summary.Empty() && kind == "run" {
			say("That wrote the files only, and forgot the run's %s: --branch keeps commits.", text.Count(summary.Commits, "commit"))
		}
		return nil
	})
	cmd.Flags().StringVar(&branch, "branch", "", "add the commits as a new branch `BRANCH`, and leave the files alone")
	return cmd
}

func makeBranch(ctx context.Context, source changeSource, kind, name string) error {
	b, err := source.Branch(ctx, name)
	if err != nil {
		return err
	}
	say("Made the branch %s in %s, with %s from %s %s.", name, b.Dir, text.Count(b.Commits, "commit"), kind, b.Run)
	sayActive(b.Active)
	if b.Uncommitted != nil {
		say("The %s is still kept, since the branch lacks what it did not commit: %s. See cordon changes %s.", kind, files.Some(b.Uncommitted), b.Run)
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
func sayChanges(format, kind string, s worktree.Summary) {
	switch {
	case s.Empty() && kind != "run":
		say("Sandbox %s has changed no file in %s, beyond what was applied.", s.Run, s.Dir)
		sayCommits(s)
	case s.Empty() && s.Commits > 0:
		say("Run %s changed no file in %s.", s.Run, s.Dir)
		sayCommits(s)
	case s.Empty():
		say("The last run on %s, %s, changed nothing or has been applied or discarded. For other runs, see cordon changes --list.", s.Dir, s.Run)
	default:
		say(format, s.Run, s.Dir, s)
		sayActive(s.Active)
	}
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
