package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Fetch, share, list and remove the images that VMs run",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(imageBuildCommand(), imagePullCommand(), imagePushCommand(), imageImportCommand(), imageExportCommand(),
		imageListCommand(), imageRemoveCommand(), exportKitCommand(), importKitCommand())
	return cmd
}

func imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull REFERENCE|BUNDLE",
		Short:   "Fetch an image, or all of a bundle's, from a registry",
		Example: "  cordon image pull python:3.13-slim\n  cordon image pull report.cordon",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			pinned, err := pullImages(ctx, h, args[0])
			for _, image := range pinned {
				fmt.Println(text.Escape(image))
			}
			if err == nil && len(pinned) == 0 {
				say("%s needs no image.", args[0])
			}
			return err
		}),
	}
}

func imageImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import FILE|- [NAME]",
		Short:   "Add an OCI archive, a docker save archive or a root tar",
		Example: "  cordon image import rootfs.tar.xz agent\n  docker save agent | cordon image import - agent",
		Args:    arguments(1, 2),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			args = append(args, "")
			d, err := interruptible(ctx, func() (digest.Digest, error) { return h.Images(h.Events).Import(ctx, args[0], args[1]) })
			if err == nil {
				fmt.Println(d)
			}
			return err
		}),
	}
}

func imagePushCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "push [NAME|DIGEST] REGISTRY/NAME[:TAG]",
		Short:   "Upload an image to a registry",
		Example: "  cordon image push agent registry.example.com/acme/agent:v1",
		Args:    arguments(1, 2),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			pinned, err := h.Images(h.Events).Push(ctx, args[0], args[len(args)-1])
			if err == nil {
				fmt.Println(text.Escape(pinned))
			}
			return err
		}),
	}
}

func imageExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export NAME|DIGEST FILE|-",
		Short:   "Write an image as an OCI archive",
		Example: "  cordon image export agent agent.tar\n  cordon image export agent - | docker load",
		Args:    arguments(2, 2),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			images := h.Images(h.Events)
			if args[1] == "-" {
				if isTerminal(os.Stdout) {
					return fault.Invalid("an archive is not for a terminal: name a file, or redirect the output")
				}
				_, err := interruptible(ctx, func() (digest.Digest, error) { return images.Export(ctx, args[0], os.Stdout) })
				return err
			}
			if _, err := os.Lstat(args[1]); err == nil {
				return fault.Invalid("%s exists: name another file, or remove it first", args[1])
			}
			var d digest.Digest
			err := store.Write(args[1], 0o600, func(f *os.File) (err error) {
				d, err = images.Export(ctx, args[0], f)
				return err
			})
			if err == nil {
				fmt.Println(d)
			}
			return err
		}),
	}
}

func exportKitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export-kit FILE",
		Short:   "Pack the kernel, agent and base images for a Windows host",
		Example: "  cordon image export-kit kit.zip",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			var d digest.Digest
			err := store.Write(args[0], 0o644, func(f *os.File) (err error) {
				d, err = h.Images(h.Events).ExportKit(ctx, f, h.GuestProgram)
				return err
			})
			if err == nil {
				fmt.Println(d)
			}
			return err
		}),
	}
}

func importKitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import-kit FILE DIGEST",
		Short:   "Take a kit, given the digest that export-kit printed",
		Example: "  cordon image import-kit kit.zip sha256:…",
		Args:    arguments(2, 2),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			want, err := digest.Parse(args[1])
			if err != nil {
				return fault.Invalid("the kit's digest: %w", err)
			}
			if err = h.Images(h.Events).ImportKit(args[0], want); err == nil {
				say("Imported the kit.")
			}
			return err
		}),
	}
}

func imageListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the images that are here",
		Args:    arguments(0, 0),
		RunE: action(func(_ context.Context, h *host.Host, _ []string) error {
			images, err := h.Images(h.Events).List()
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(images)
			case len(images) == 0:
				say("No images. Add one with cordon image pull or cordon image import.")
				return nil
			}
			return printTable("DIGEST\tSIZE\tNAMES", images, func(i image.Image) []any {
				return []any{i.Digest.Short(), text.Size(i.Size), cmp.Or(strings.Join(i.Names, ", "), "-")}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with full digests")
	return cmd
}

func imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME|DIGEST...",
		Short: "Remove a name, and its image if it has no other",
		Args:  arguments(1, math.MaxInt),
		RunE: action(func(_ context.Context, h *host.Host, args []string) (err error) {
			for _, what := range args {
				switch gone, problem := h.Images(h.Events).Remove(what); {
				case problem != nil:
					err = errors.Join(err, problem)
				case gone:
					say("Removed %s.", what)
				default:
					say("Removed the name %s. Its image has another, and stays.", what)
				}
			}
			return err
		}),
	}
}

// pullImages fetches the image that a reference names, or every image of the
// bundle at a path. It returns those that are now here, as [REPOSITORY@]DIGEST.
func pullImages(ctx context.Context, h *host.Host, what string) (pinned []string, err error) {
	wanted := map[string]bool{what: true}
	if strings.HasSuffix(what, ".cordon") || image.IsPath(what) {
		b, err := bundle.Open(what)
		if err != nil {
			return nil, err
		}
		clear(wanted)
		for _, f := range b.Functions {
			for _, step := range f.Order {
				wanted[step.Task.Image] = true
			}
		}
		delete(wanted, "")
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		pulled, problem := h.Images(h.Events).Pull(ctx, name)
		if err = errors.Join(err, problem); problem == nil {
			pinned = append(pinned, pulled)
		}
	}
	return pinned, err
}
