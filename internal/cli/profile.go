package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/profile"
)

func profileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile",
		Short: "Save the flags of cordon run under a name, or in a file",
		Example: `  cordon profile save agent --image agent --work . --allow-host api.example.com -it -- bash
  cordon run --profile agent
  cordon profile save ./agent.toml --image node:22 --work . -- npm test
  cordon run --profile ./agent.toml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(profileSaveCommand(), &cobra.Command{
		Use: "list", Short: "List the saved profiles", Args: arguments(0, 0),
		RunE: action(func(_ context.Context, h *host.Host, _ []string) error {
			for _, name := range profiles(h) {
				fmt.Println(name)
			}
			return nil
		}),
	}, &cobra.Command{
		Use: "show NAME|FILE", Short: "Print a saved profile as JSON, or what a file grants and its digest", Args: arguments(1, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			if profile.IsPath(args[0]) {
				return showProfileFile(h, args[0])
			}
			p, err := loadProfile(h, args[0])
			if err != nil {
				return err
			}
			return printJSON(p)
		}),
	}, &cobra.Command{
		Use: "rm NAME", Short: "Delete a profile", Args: arguments(1, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error { return removeProfile(h, args[0]) }),
	}, &cobra.Command{
		Use: "revoke FILE", Short: "Withdraw your approval of a profile file", Args: arguments(1, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			return profile.Approvals{Home: h.Home}.Revoke(args[0])
		}),
	})
	return cmd
}

func profileSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save NAME|FILE [flags of run or sandbox create] [-- COMMAND...]",
		Short: "Save a command line, without running it",
		Long:  "A FILE has a dot or a slash in its name. It is written as TOML, with the image pinned by digest.",
		Args:  arguments(1, 1<<20),
	}
	new(runFlags).add(cmd.Flags())
	addSandboxFlags(cmd.Flags(), new(cordon.SandboxOptions))
	cmd.SetFlagErrorFunc(explainDockerFlag)
	cmd.RunE = action(func(ctx context.Context, h *host.Host, args []string) (err error) {
		if err := checkNoVolume(cmd, args, 1); err != nil {
			return err
		}
		typed := map[string][]string{}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			typed[flag.Name] = []string{flag.Value.String()}
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				typed[flag.Name] = list.GetSlice()
			}
		})
		if profile.IsPath(args[0]) {
			typed[profile.CommandKey] = args[1:]
			err = saveProfileFile(ctx, h, args[0], typed)
		} else if err = anchorTrusted(typed); err == nil {
			err = saveProfile(h, args[0], storedProfile{Flags: typed, Command: args[1:]})
		}
		if err == nil {
			say("Saved. Use it with cordon run --profile %s, or cordon sandbox create NAME --profile %[1]s", args[0])
		}
		return err
	})
	return cmd
}

// anchorTrusted makes absolute the paths of what Cordon trusts, which must not be
// looked up in whatever folder a stored profile is used from.
func anchorTrusted(flags map[string][]string) (err error) {
	for name, values := range flags {
		for i, v := range values {
			if _, absent := os.Stat(v); slices.Contains([]string{"ca", "env-file", "kernel", "screener"}, name) || name == "image" && absent == nil && filepath.Ext(v) != "" {
				full, problem := filepath.Abs(v)
				values[i], err = full, errors.Join(err, problem)
			}
		}
	}
	return err
}

func saveProfileFile(ctx context.Context, h *host.Host, path string, typed profile.Settings) (err error) {
	image := typed["image"]
	if image != nil {
		if image[0], err = h.Images(h.Events).Pin(ctx, image[0]); err != nil {
			return err
		}
	}
	if err := profile.Write(path, typed); err != nil {
		return err
	}
	if image != nil && !strings.Contains(image[0], "@") {
		h.Events.Notice("the image is in no registry, so the file works only where it has been imported")
	}
	if typed["env"] != nil {
		h.Events.Notice("the values of -e are in the file, for all who can read it; pass a secret with --secret")
	}
	return nil
}

func showProfileFile(h *host.Host, path string) error {
	f, err := readProfileFile(path)
	if err != nil {
		return err
	}
	review, approved := profile.Approvals{Home: h.Home}.Review(f)
	if _, err = fmt.Print(review); approved {
		say("It is approved.")
	} else {
		say("It is not approved.")
	}
	return err
}
