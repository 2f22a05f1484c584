package cli

import (
	"context"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/mcp"
)

func mcpCommand() *cobra.Command {
	var opts app.CallOptions
	cmd := &cobra.Command{
		Use:   "mcp BUNDLE...",
		Short: "Offer endorsed functions to an AI agent, as MCP tools",
		Long: `Speaks the Model Context Protocol on stdin and stdout. The agent chooses a tool and
its input; all else is fixed here. Results go to the agent's model provider.`,
		Example: `  cordon mcp shipping.cordon
  cordon mcp reports.cordon --root ~/reports --out ~/reports/out`,
		Args: arguments(1, math.MaxInt),
		RunE: action(func(ctx context.Context, a *app.App, paths []string) (err error) {
			if _, err := engine.ParseTiming(opts.Timing); err != nil {
				return err
			}
			if opts.Files.Closed = opts.Files.Root == ""; !opts.Files.Closed {
				if info, err := os.Stat(opts.Files.Root); err != nil || !info.IsDir() {
					return fault.Invalid("--root %s is not a folder", opts.Files.Root)
				}
			}
			if opts.Out != "" { // the agent does not know our working folder
				if opts.Out, err = filepath.Abs(opts.Out); err != nil {
					return err
				}
			}
			bundles := make([]*app.Bundle, len(paths))
			for i, path := range paths {
				if bundles[i], err = app.Open(path); err != nil {
					return err
				}
			}
			return mcp.Serve(ctx, a, bundles, opts, say)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Files.Root, "root", "", "let the agent pass files from under `DIR` (default: no files)")
	flags.StringVar(&opts.Timing, "timing", string(engine.Full), "`MODE`: full (an agent calls in a loop), padded or open (no padding)")
	flags.IntVar(&opts.Jobs, "jobs", 0, "run up to `N` elements of an each at once (default 4)")
	addFileFlags(flags, &opts)
	addEgressFlags(flags, &opts.Egress)
	addVMFlags(flags, &opts.VM)
	return cmd
}
