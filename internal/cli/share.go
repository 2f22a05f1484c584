package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/share"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

func pushCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "push BUNDLE REFERENCE",
		Short:   "Upload a bundle to an OCI registry",
		Example: "  cordon push shipping.cordon registry.example.com/acme/shipping:v1",
		Args:    arguments(2, 2),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			b, err := bundle.Open(args[0])
			if err != nil {
				return err
			}
			pinned, err := share.Push(ctx, args[1], b)
			if err != nil {
				return err
			}
			fmt.Println(text.Escape(pinned))
			say("Pushed %s, identity %s", args[0], b.Contract.Identity())
			if namesImage(b) {
				say("Its images are not in it: callers fetch or import them separately.")
			}
			return nil
		}),
	}
}

func pullCommand() *cobra.Command {
	var out string
	var force bool
	cmd := &cobra.Command{
		Use:     "pull REFERENCE",
		Short:   "Download a bundle from an OCI registry, without endorsing it",
		Example: "  cordon pull registry.example.com/acme/shipping:v1\n  cordon pull registry.example.com/acme/shipping:v2 -o shipping.cordon --force",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			b, path, pinned, err := pull(ctx, args[0], out, force)
			if err != nil {
				return err
			}
			fmt.Println(text.Escape(pinned))
			say("Pulled %s, identity %s", path, b.Contract.Identity())
			say("Pulling endorses nothing. See what it can reveal with: cordon inspect %s", path)
			if namesImage(b) {
				say("Fetch its images with: cordon image pull %s", path)
			}
			return nil
		}),
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write the bundle to `FILE` (default NAME.cordon)")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that -o names")
	return cmd
}

func namesImage(b *bundle.Bundle) bool {
	return slices.ContainsFunc(b.Functions, func(f *flow.Function) bool { return len(explain.Images(f)) > 0 })
}

// pull saves a registry's bundle at path, or else as NAME.cordon in the current folder. A file
// that holds anything else is kept, unless the caller both names it and sets replace.
func pull(ctx context.Context, reference, path string, replace bool) (b *bundle.Bundle, saved, pinned string, err error) {
	if path != "" {
		err = store.CheckWritable(path)
	} else if replace { // the author would pick which file is lost
		err = fault.Invalid("--force needs -o, to name the file that it may replace")
	}
	if err == nil {
		b, pinned, err = share.Pull(ctx, reference)
	}
	if err != nil {
		return nil, "", "", err
	}
	// A contract's name has no separator, but it could be a device's on Windows.
	if saved = cmp.Or(path, b.Contract.Name()+".cordon"); path == "" && !filename.Host.Holds(saved) {
		err = fault.Invalid("%q cannot be a file's name here: choose one with -o", saved)
	} else if _, absent := os.Lstat(saved); absent != nil || replace {
		err = b.Save(saved)
	} else if old := bundleAt(saved); old == nil || old.Contract.Identity() != b.Contract.Identity() {
		err = fault.Invalid("%s exists and is not this bundle: choose another file with -o, or replace it with -o %[1]s --force", saved)
	}
	return b, saved, pinned, err
}
