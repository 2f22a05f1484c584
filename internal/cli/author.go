package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/author"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/signer"
)

func folderArgument(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

func initCommand() *cobra.Command {
	var language string
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a project that builds and runs as it stands",
		Args:  arguments(0, 1),
		RunE: action(func(_ context.Context, _ *host.Host, args []string) error {
			dir := folderArgument(args)
			if err := author.Init(dir, language); err != nil {
				return err
			}
			say("Made a project in %s. Run make there to build it; its README.md has the rest.", dir)
			return nil
		}),
	}
	cmd.Flags().StringVar(&language, "lang", "go", "the `LANGUAGE` of its task: go, js or python")
	return cmd
}

func addCommand() *cobra.Command {
	var language string
	cmd := &cobra.Command{
		Use:     "add TASK [DIR]",
		Short:   "Add a task to a project, in any language",
		Example: "  cordon add look-up --lang python",
		Args:    arguments(1, 2),
		RunE: action(func(_ context.Context, _ *host.Host, args []string) error {
			sources, err := author.Add(folderArgument(args[1:]), args[0], language)
			if err != nil {
				return err
			}
			say("Added the task %s in %s, and a function of that name that calls it. Run make to build it.", args[0], strings.Join(sources, " and "))
			return nil
		}),
	}
	cmd.Flags().StringVar(&language, "lang", "go", "the task's `LANGUAGE`: go, js or python")
	return cmd
}

func buildCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "build [DIR]",
		Short:   "Make a bundle from cordon.toml, WIT and binaries",
		Example: "  cordon build . -o shipping.cordon",
		Args:    arguments(0, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			b, err := author.Build(ctx, folderArgument(args), h.BuildTools(folderArgument(args)))
			if err != nil {
				return err
			}
			if out == "" {
				out = b.Contract.Name() + ".cordon"
			}
			if err := b.Save(out); err != nil {
				return err
			}
			for _, f := range b.Functions {
				if _, wait := explain.Padding(f); explain.Hint(f) != "" {
					say("Each call of %s waits %v to hide its steps' timing.%s", f.Name, wait, explain.Hint(f))
				}
			}
			say("Built %s, identity %s", out, b.Contract.Identity())
			if _, err := signer.Beside(out, b.Contract.Identity()); err != nil {
				say("warning: %s%s is not its signature, so it will be refused: sign it again with cordon sign, or delete that file", out, signer.Suffix)
			}
			return nil
		}),
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write the bundle to `FILE` (default NAME.cordon)")
	return cmd
}
