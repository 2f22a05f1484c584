package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/mcp"
	"example.com/cordon/internal/profile"
)

func mcpCommand() *cobra.Command {
	var opts cordon.Options
	var box mcpSandboxFlags
	var descriptions bool
	var ofBundles pflag.FlagSet
	cmd := &cobra.Command{
		Use:   "mcp [BUNDLE...] [--sandbox PROFILE]",
		Short: "Offer endorsed functions, or a sandbox, to an AI agent, as MCP tools",
		Long: `Speaks the Model Context Protocol on stdin and stdout. The agent chooses a tool and
its input; all else is fixed here. Results go to the agent's model provider.

With --sandbox, the agent can run commands and read and write files in one lasting
sandbox. Only the profile sets that up: --root, --secret and the like are for bundles.`,
		Example: `  cordon mcp shipping.cordon
  cordon mcp reports.cordon --root ~/reports --out ~/reports/out
  cordon mcp --sandbox agent`,
		Args: func(cmd *cobra.Command, paths []string) (err error) {
			if box.profile == "" {
				if cmd.Flags().Changed("name") || cmd.Flags().Changed("approve") {
					return errors.New("--name and --approve need --sandbox PROFILE")
				}
				return arguments(1, math.MaxInt)(cmd, paths)
			}
			ofBundles.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed && len(paths) == 0 {
					err = fmt.Errorf("--%s is for bundles, and there is none: the sandbox takes its settings from the profile", flag.Name)
				}
			})
			return err
		},
		RunE: action(func(ctx context.Context, h *host.Host, paths []string) (err error) {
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
			sandbox, err := box.sandbox(ctx, h)
			if err != nil {
				return err
			}
			return mcp.Serve(ctx, bundles, opts, descriptions, sandbox, say)
		}),
	}
	flags := &ofBundles
	flags.StringVar(&opts.Root, "root", "", "let the agent pass files from under `DIR` (default: no files)")
	flags.StringVar(&opts.Timing, "timing", "", "`MODE`: turns (the default of a function that can take them), full (of any other), padded or open (hides nothing)")
	flags.IntVar(&opts.Jobs, "jobs", 0, "run up to `N` elements of an each at once (default 4)")
	flags.BoolVar(&descriptions, "descriptions", false, "show the agent the authors' versions and descriptions, which it may take as instructions")
	addFileFlags(flags, &opts)
	addEgressFlags(flags, &opts)
	addVMFlags(flags, &opts)
	cmd.Flags().AddFlagSet(flags)
	cmd.Flags().StringVar(&box.profile, "sandbox", "", "offer a lasting sandbox, made from a saved profile or an approved profile file: `NAME|FILE`")
	cmd.Flags().StringVar(&box.name, "name", "", "call that sandbox `NAME` (default: from the profile and its work folder)")
	cmd.Flags().StringVar(&box.approve, "approve", "", "approve the profile file if its digest is `DIGEST`, and otherwise refuse")
	return cmd
}

type mcpSandboxFlags struct{ profile, name, approve string }

// sandbox reads the profile as sandbox create does. It returns nil if there is none.
func (b mcpSandboxFlags) sandbox(ctx context.Context, h *host.Host) (s *mcp.Sandbox, err error) {
	if b.profile == "" {
		return s, err
	}
	s = &mcp.Sandbox{Config: config, Name: b.name}
	if b.approve != "" && !profile.IsPath(b.profile) {
		return nil, fault.Invalid("--approve is for a profile file, and %s is a saved profile", b.profile)
	}
	f, unused, err := profileFlags{which: b.profile, approve: b.approve, unattended: true}.sandbox(ctx, h, &s.Options)
	if err == nil && s.Name == "" {
		s.Name, err = mcpSandboxName(b.profile, f.Work)
	}
	if err != nil {
		return nil, err
	}
	if unused {
		say("The profile's command and out are not used.")
	}
	s.Command = f.Command
	s.Config.Events = func(e event.Event) { (&runDisplay{quiet: f.quiet, sandbox: s.Name, to: os.Stderr}).show(e) }
	return s, nil
}

var notInSandboxName = regexp.MustCompile(`[^a-z0-9_-]+`)

// mcpSandboxName gives each profile a sandbox of its own, and one for each work folder that it is used on.
func mcpSandboxName(which, work string) (string, error) {
	const longest = 48
	var places []string
	if profile.IsPath(which) {
		places = append(places, which)
	}
	if work != "" {
		places = append(places, work)
	}
	var err error
	for i := range places {
		if places[i], err = filepath.Abs(places[i]); err != nil {
			return "", err
		}
	}
	name := notInSandboxName.ReplaceAllString(strings.ToLower(strings.TrimSuffix(filepath.Base(which), ".toml")), "-")
	if places == nil && len(name) <= longest {
		return "mcp-" + name, nil
	}
	sum := string(digest.Of(fmt.Appendf(nil, "%q %q", name, places)))
	return "mcp-" + name[:min(len(name), longest)] + "-" + sum[len(sum)-8:], nil
}
