package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/dockerfile"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
)

func imageBuildCommand() *cobra.Command {
	var build dockerfile.Config
	var buildArgs []string
	var each runFlags
	cmd := &cobra.Command{
		Use:   "build DIR -t NAME",
		Short: "Build a Dockerfile in sealed VMs",
		Long: `Builds FROM, RUN, COPY, ENV, ARG, WORKDIR, USER, ENTRYPOINT and CMD, and prints
the image's digest. COPY reads only DIR. Each RUN has a VM of its own, to which
the network and resource flags apply as they do for cordon run.`,
		Example: "  cordon image build . -t agent --allow-host packages.example.com",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) (err error) {
			if len(build.Names) == 0 {
				return fault.Invalid("the image needs a name: add -t NAME")
			}
			if build.Args, err = readBuildArgs(buildArgs); err != nil {
				return err
			}
			build.Events = (&runDisplay{quiet: each.quiet, to: os.Stderr}).show
			build.Dir, build.Images, build.Run = args[0], h.Images(build.Events), each.runStep
			d, err := dockerfile.Build(ctx, build)
			if err == nil {
				fmt.Println(d)
			}
			return err
		}),
	}
	flags, ofRun := cmd.Flags(), new(pflag.FlagSet)
	flags.StringArrayVarP(&build.Names, "tag", "t", nil, "call the image `NAME`")
	flags.StringVarP(&build.File, "file", "f", "", "build the Dockerfile in `FILE` (default DIR/Dockerfile)")
	flags.StringArrayVar(&buildArgs, "build-arg", nil, "give an ARG a value, by default your variable's: `NAME[=VALUE]`")
	addEgressFlags(flags, &each.Options)
	each.add(ofRun)
	for _, name := range []string{"allow-host", "max-requests", "memory", "disk", "cpus", "timeout", "kernel", "qemu-pin", "accel", "quiet"} {
		flags.AddFlag(ofRun.Lookup(name))
	}
	return cmd
}

func readBuildArgs(typed []string) (map[string]string, error) {
	args := map[string]string{}
	for _, arg := range typed {
		name, value, ok := strings.Cut(arg, "=")
		if name == "" {
			return nil, fault.Invalid("--build-arg %s: write NAME=VALUE", arg)
		}
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if ok {
			args[name] = value
		}
	}
	return args, nil
}

// runStep runs one RUN. All that it prints goes to stderr, which leaves stdout to the digest.
func (f *runFlags) runStep(ctx context.Context, step dockerfile.Command) (int, error) {
	stdout, stderr := guarded(os.Stderr), guarded(os.Stderr)
	defer stdout.Close()
	defer stderr.Close()
	c := f.Command
	c.Image, c.SaveImage, c.Args, c.Env, c.Stdout, c.Stderr = step.Image, step.SaveAs, step.Args, step.Env, stdout, stderr
	d := &runDisplay{quiet: f.quiet, to: os.Stderr}
	cfg := config
	cfg.Events = func(e event.Event) {
		if !strings.Contains(e.Text, step.SaveAs) { // a name that the user never needs
			d.show(e)
		}
	}
	status, r, err := cordon.Run(ctx, cfg, c)
	if r != nil {
		d.sumUp(contents(r).Denials)
	}
	return status, err
}
