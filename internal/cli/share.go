package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

func pushCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "push BUNDLE REFERENCE",
		Short:   "Upload a bundle to an OCI registry",
		Example: "  cordon push shipping.cordon registry.example.com/acme/shipping:v1",
		Args:    arguments(2, 2),
		RunE: action(func(ctx context.Context, _ *app.App, args []string) error {
			b, err := app.Open(args[0])
			if err != nil {
				return err
			}
			pinned, err := b.Push(ctx, args[1])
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
		RunE: action(func(ctx context.Context, _ *app.App, args []string) error {
			b, err := app.Pull(ctx, args[0], out, force)
			if err != nil {
				return err
			}
			fmt.Println(text.Escape(b.Pinned))
			say("Pulled %s, identity %s", b.Path, b.Contract.Identity())
			say("Pulling endorses nothing. See what it can reveal with: cordon inspect %s", b.Path)
			if namesImage(b.Bundle) {
				say("Fetch its images with: cordon image pull %s", b.Path)
			}
			return nil
		}),
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write the bundle to `FILE` (default NAME.cordon)")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that -o names")
	return cmd
}

func namesImage(b *app.Bundle) bool {
	return slices.ContainsFunc(b.Functions, func(f *flow.Function) bool { return len(explain.Images(f)) > 0 })
}
