package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/lasting"
)

func sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Keep a sealed VM, with a disk that lasts",
		Example: `  cordon sandbox create dev --image node:22 --work . --allow-host api.example.com -p 3000
  cordon sandbox exec dev -it -- bash
  cordon changes dev && cordon apply dev --branch agent/fix`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(withRef(createCommand()), execCommand(), copyCommand(),
		onSandbox("allow NAME HOST", "Let a sandbox reach a host, at once", 1, func(ctx context.Context, s *cordon.Sandbox, args []string) error {
			return said(s.Allow(ctx, args[0]), "Allowed %s. All that has ever gone into %s, from you or from another host, can now reach it.", args[0], s.Name())
		}),
		onSandbox("deny NAME HOST", "Stop a sandbox from reaching a host, and cut its connections there", 1, func(ctx context.Context, s *cordon.Sandbox, args []string) error {
			return said(s.Deny(ctx, args[0]), "Denied %s, and cut any connections of %s to it.", args[0], s.Name())
		}),
		sandboxListCommand(),
		onSandbox("stop NAME", "Stop a sandbox; its disk stays", 0, func(ctx context.Context, s *cordon.Sandbox, _ []string) error {
			return said(s.Stop(ctx), "%s is stopped.", s.Name())
		}),
		withRef(onSandbox("start NAME", "Seal and start a stopped sandbox, with secrets from this environment", 0, func(ctx context.Context, s *cordon.Sandbox, _ []string) error {
			return sayState(ctx, s, s.Start(ctx))
		})),
		onSandbox("fork NAME NEW", "Make a second sandbox from a copy of one's disk", 1, func(ctx context.Context, s *cordon.Sandbox, args []string) error {
			fork, err := s.Fork(ctx, args[0])
			return sayState(ctx, fork, err)
		}),
		sandboxRemoveCommand(),
		&cobra.Command{Use: "keep NAME", Hidden: true, RunE: action(func(ctx context.Context, _ *host.Host, _ []string) error {
			return cordon.Keep(ctx, os.Stdin, os.Stdout)
		})})
	return cmd
}

// onSandbox makes a command whose first argument names a sandbox, with more after it.
func onSandbox(use, short string, more int, do func(context.Context, *cordon.Sandbox, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: arguments(1+more, 1+more),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			s, err := cordon.OpenSandbox(config, args[0])
			if err != nil {
				return err
			}
			return do(ctx, s, args[1:])
		})}
}

// said tells the user what was done, unless it failed with err.
func said(err error, format string, args ...any) error {
	if err == nil {
		say(format, args...)
	}
	return err
}

func sayState(ctx context.Context, s *cordon.Sandbox, err error) error {
	if err != nil {
		return err
	}
	info := s.Info(ctx)
	say("%s is %s.", info.Name, info.State)
	for _, p := range info.Ports {
		say("Its port %d is at 127.0.0.1:%d.", p.Guest, p.Host)
	}
	return nil
}

func createCommand() *cobra.Command {
	var f runFlags
	var profile profileFlags
	var opts cordon.SandboxOptions
	cmd := &cobra.Command{
		Use:   "create NAME [flags]",
		Short: "Make a sandbox, and start it",
		Long: `It takes the flags of cordon run that suit a VM with a live channel. Secrets are
read from the environment at each start, and never stored.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return cmp.Or(checkNoVolume(cmd, args, 1), errors.New("a sandbox has no command of its own: create it, and then use cordon sandbox exec"))
			}
			return arguments(1, 1)(cmd, args)
		},
	}
	cmd.RunE = action(func(ctx context.Context, h *host.Host, args []string) error {
		if f.Interactive || f.tty || f.receipt.path != "" || f.receipt.verbose {
			return fault.Invalid("-i and -t are for cordon sandbox exec, and each start's receipt goes to cordon log")
		}
		typedOut := f.Out
		command, err := profile.use(ctx, h, cmd.Flags())
		if err == nil {
			err = f.complete(ctx, cmd.Flags())
		}
		if err != nil {
			return err
		}
		if f.Out != typedOut {
			say("The profile's out is not used: copy files from a sandbox with cordon sandbox cp.")
		}
		f.Out, f.Interactive = typedOut, false // so that one profile serves run too
		if command != nil {
			say("The profile's command was not run. To run it: cordon sandbox exec %s -it -- %s", args[0], quoteWords(command...))
		}
		cfg := config
		cfg.Events = (&runDisplay{quiet: f.quiet, to: os.Stderr}).show
		s, err := cordon.CreateSandbox(ctx, cfg, args[0], f.Command, opts)
		if f.quiet {
			return err
		}
		return sayState(ctx, s, err)
	})
	profile.add(cmd.Flags())
	f.add(cmd.Flags())
	addSandboxFlags(cmd.Flags(), &opts)
	cmd.Flags().Lookup("timeout").Usage = "stop it `TIME` after each start (default never)"
	cmd.Flags().Lookup("tier").Usage = "with `N` as 0, no host can ever be allowed (default 1)"
	var gate pflag.FlagSet
	addGateFlags(&gate, new(cordon.Options))
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { // these stay, so that each can be refused with a reason
		flag.Hidden = gate.Lookup(flag.Name) != nil ||
			slices.Contains([]string{"interactive", "tty", "out", "save-image", "receipt", "verbose", "allow-emulation", "allow-unmeasured"}, flag.Name)
	})
	cmd.SetFlagErrorFunc(explainDockerFlag)
	return cmd
}

// addSandboxFlags adds the flags that a sandbox has and a run lacks.
func addSandboxFlags(flags *pflag.FlagSet, opts *cordon.SandboxOptions) {
	flags.StringArrayVarP(&opts.Ports, "publish", "p", nil, "reach a port of the sandbox from 127.0.0.1: `[HOST_PORT:]PORT`")
	flags.DurationVar(&opts.Idle, "idle", 0, "stop the sandbox once no command, copy or published port has used it for `TIME` (default never)")
}

func execCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:         "exec NAME [flags] -- COMMAND...",
		Short:       "Run a command in a sandbox",
		Long:        "It exits as cordon run does. What the command leaves in the background goes on.",
		Args:        arguments(2, math.MaxInt),
		Annotations: map[string]string{passesExit: "yes"},
	}
	flags := cmd.Flags()
	cmd.RunE = action(func(ctx context.Context, _ *host.Host, args []string) error {
		if err := flags.Parse(args[1:]); errors.Is(err, pflag.ErrHelp) || err == nil && flags.Changed("help") { // those after NAME
			return cmd.Help()
		} else if err != nil {
			return fault.Invalid("%w", err)
		}
		if err := f.readEnv(ctx); err != nil {
			return err
		}
		status, err := f.attached(ctx, &runDisplay{sandbox: args[0]}, func(ctx context.Context, cfg cordon.Config) (int, error) {
			s, err := cordon.OpenSandbox(cfg, args[0])
			if err != nil {
				return 0, err
			}
			return s.Exec(ctx, cordon.Process{Args: flags.Args(), Env: f.Env, User: f.User, Dir: f.Dir, Timeout: f.Timeout,
				Stdin: f.Stdin, Stdout: f.Stdout, Stderr: f.Stderr, Terminal: f.Terminal})
		})
		if err != nil || status == 0 {
			return err
		}
		return exitStatus(status)
	})
	flags.SetInterspersed(false) // the command's flags are its own
	f.addProcess(flags, "the sandbox's", "the sandbox's")
	return cmd
}

func copyCommand() *cobra.Command {
	var include, exclude []string
	cmd := &cobra.Command{
		Use:   "cp SOURCE TARGET",
		Short: "Copy a file or folder into or out of a sandbox",
		Long: `One of the two is NAME:PATH. If TARGET is a folder, the copy goes into it, and a
SOURCE that ends in /. is a folder's content. On this machine nothing is replaced.`,
		Example: "  cordon sandbox cp dev:/work/dist .\n  cordon sandbox cp notes.md dev:/tmp/",
		Args:    arguments(2, 2),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			from, source := inSandbox(args[0])
			to, target := inSandbox(args[1])
			if (from == "") == (to == "") {
				return fault.Invalid("just one of SOURCE and TARGET must be NAME:PATH; start a path of yours that has a colon with ./")
			}
			s, err := cordon.OpenSandbox(config, from+to)
			switch {
			case err != nil:
			case to != "":
				err = s.CopyIn(ctx, source, target, include, exclude)
			case include != nil || exclude != nil:
				err = fault.Invalid("--include and --exclude are for a copy into a sandbox")
			default:
				_, err = s.CopyOut(ctx, source, target)
			}
			return err
		}),
	}
	addFilterFlags(cmd.Flags(), &include, &exclude)
	return cmd
}

// inSandbox splits NAME:PATH. A path of this machine has no name.
func inSandbox(typed string) (name, path string) {
	if name, path, ok := strings.Cut(typed, ":"); ok && lasting.IsName(name) {
		return name, cmp.Or(path, ".")
	}
	return "", typed
}

func sandboxListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the sandboxes", Args: arguments(0, 0),
		RunE: action(func(ctx context.Context, _ *host.Host, _ []string) error {
			all, err := cordon.Sandboxes(ctx, config)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(all)
			case len(all) == 0:
				say("There are no sandboxes: make one with cordon sandbox create.")
				return nil
			}
			err = printTable("NAME\tSTATE\tIMAGE\tPORTS\tHOSTS\tFOLDER", all, func(s cordon.SandboxInfo) []any {
				var ports []string
				for _, p := range s.Ports {
					ports = append(ports, fmt.Sprint(p.Host, ":", p.Guest))
				}
				hosts := strings.ReplaceAll(strings.Join(s.Hosts, ","), "https://", "")
				return []any{s.Name, s.State, cmp.Or(s.Image, "busybox"), cmp.Or(strings.Join(ports, ","), "-"), cmp.Or(hosts, "-"), cmp.Or(s.Work, "-")}
			})
			for _, s := range all {
				if s.Reason != "" {
					say("%s is %s: %s", s.Name, s.State, s.Reason)
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func sandboxRemoveCommand() *cobra.Command {
	var force bool
	cmd := onSandbox("rm NAME", "Stop a sandbox and delete its disk", 0, func(ctx context.Context, s *cordon.Sandbox, _ []string) error {
		run, err := s.Remove(ctx, force)
		if run != "" {
			say("Its changes had not all been applied, so they are kept: see cordon changes %s.", run)
		}
		return said(err, "Removed %s.", s.Name())
	})
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also discard the changes to its work folder, which are otherwise kept")
	return cmd
}
