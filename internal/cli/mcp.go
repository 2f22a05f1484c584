package cli

import (
	"context"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/mcp"
)

func mcpCommand() *cobra.Command {
	var opts cordon.Options
	cmd := &cobra.Command{
		Use:   "mcp BUNDLE...",
		Short: "Offer endorsed functions to an AI agent, as MCP tools",
		Long: `Speaks the Model Context Protocol on stdin and stdout. The agent chooses a tool and
its input; all else is fixed here. Results go to the agent's model provider.`,
		Example: `  cordon mcp shipping.cordon
  cordon mcp reports.cordon --root ~/reports --out ~/reports/out`,
		Args: arguments(1, math.MaxInt),
		RunE: action(func(ctx context.Context, _ *host.Host, paths []string) (err error) {
			if _, err := engine.ParseTiming(opts.Timing); err != nil {
				return err
			}
			if opts.Root != "" {
				if info, err := os.Stat(opts.Root); err != nil || !info.IsDir() {
					return fault.Invalid("--root %s is not a folder", opts.Root)
				}
			}
			if opts.Out != "" { // the agent does not know our working folder
				if opts.Out, err = filepath.Abs(opts.Out); err != nil {
					return err
				}
			}
			bundles := make([]*cordon.Bundle, len(paths))
			for i, path := range paths {
				if bundles[i], err = cordon.Open(path, config); err != nil {
					return err
				}
			}
			return mcp.Serve(ctx, bundles, opts, say)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Root, "root", "", "let the agent pass files from under `DIR` (default: no files)")
	flags.StringVar(&opts.Timing, "timing", "", "`MODE`: turns (the default of a function that can take them), full (of any other), padded or open (hides nothing)")
	flags.IntVar(&opts.Jobs, "jobs", 0, "run up to `N` elements of an each at once (default 4)")
	addFileFlags(flags, &opts)
	addEgressFlags(flags, &opts)
	addVMFlags(flags, &opts)
	return cmd
}
