package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/text"
)

func doctorCommand() *cobra.Command {
	var opts cordon.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what works on this machine, and how to mend what does not",
		Long:  "Runs a real task and a real VM. Exits 1 if either cannot run.",
		Args:  arguments(0, 0),
		RunE: action(func(ctx context.Context, _ *host.Host, _ []string) error {
			checks, works := cordon.Doctor(ctx, config, opts)
			for _, check := range checks {
				state := "ok"
				if !check.OK {
					state = "NO"
				}
				fmt.Printf("%s  %s: %s\n", state, check.Name, text.EscapeLines(check.Detail))
				if check.Fix != "" {
					fmt.Printf("      to mend it: %s\n", text.Escape(check.Fix))
				}
			}
			if !works {
				return exitStatus(exitFailed)
			}
			return nil
		}),
	}
	addVMFlags(cmd.Flags(), &opts)
	return cmd
}

func pruneCommand() *cobra.Command {
	var opts host.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove what killed runs left behind",
		Long:  "Never removes an endorsement, an image, a data disk or a delivered result.\nAlso trims the cache to $CORDON_CACHE_MAX, and erases what has expired in stores.",
		Args:  arguments(0, 0),
		RunE: action(func(ctx context.Context, h *host.Host, _ []string) error {
			return h.Prune(ctx, opts)
		}),
	}
	cmd.Flags().BoolVar(&opts.Cache, "cache", false, "also empty the cache of compiled code, root disks, kernels and templates")
	cmd.Flags().BoolVar(&opts.Changes, "changes", false, "also discard the changes of --work that you have not applied")
	cmd.Flags().BoolVar(&opts.Batches, "batches", false, "also discard what batches have saved for --resume and --retry-failed")
	return cmd
}
