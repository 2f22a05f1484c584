package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
)

func profileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile",
		Short: "Save the flags of cordon run under a name",
		Example: `  cordon profile save agent --image agent --work . --allow-host api.example.com -it -- bash
  cordon run --profile agent`,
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
		Use: "show NAME", Short: "Print a profile as JSON", Args: arguments(1, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			p, err := loadProfile(h, args[0])
			if err != nil {
				return err
			}
			return printJSON(p)
		}),
	}, &cobra.Command{
		Use: "rm NAME", Short: "Delete a profile", Args: arguments(1, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error { return removeProfile(h, args[0]) }),
	})
	return cmd
}

func profileSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save NAME [flags of run] [-- COMMAND...]",
		Short: "Save a command line, without running it",
		Args:  arguments(1, 1<<20),
	}
	new(runFlags).add(cmd.Flags())
	cmd.SetFlagErrorFunc(explainDockerFlag)
	cmd.RunE = action(func(_ context.Context, h *host.Host, args []string) (err error) {
		if err := checkNoVolume(cmd, args, 1); err != nil {
			return err
		}
		p := profile{Flags: map[string][]string{}, Command: args[1:]}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			values := []string{flag.Value.String()}
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				values = list.GetSlice()
			}
			// What Cordon trusts must not be looked up in whatever folder the profile is used from.
			for i, v := range values {
				if _, absent := os.Stat(v); slices.Contains([]string{"ca", "env-file", "kernel", "screener"}, flag.Name) || flag.Name == "image" && absent == nil && filepath.Ext(v) != "" {
					full, problem := filepath.Abs(v)
					values[i], err = full, errors.Join(err, problem)
				}
			}
			p.Flags[flag.Name] = values
		})
		if err = errors.Join(err, saveProfile(h, args[0], p)); err == nil {
			say("Saved. Use it with cordon run --profile %s", args[0])
		}
		return err
	})
	return cmd
}

// useProfile fills in flags from a profile, and returns its command. A flag that
// was typed wins, or adds to the profile's if it can be repeated.
func useProfile(h *host.Host, name string, flags *pflag.FlagSet) ([]string, error) {
	p, err := loadProfile(h, name)
	if err != nil {
		return nil, err
	}
	for _, saved := range slices.Sorted(maps.Keys(p.Flags)) {
		flag := flags.Lookup(saved)
		if flag == nil || saved == "profile" {
			return nil, fault.Invalid("the profile %s has the flag %.40q, which cordon run cannot take from it", name, saved)
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			err = list.Replace(slices.Concat(p.Flags[saved], list.GetSlice()))
		} else if len(p.Flags[saved]) != 1 {
			err = fmt.Errorf("--%s takes one value", saved)
		} else if !flag.Changed {
			err = flags.Set(saved, p.Flags[saved][0])
		}
		if err != nil {
			return nil, fault.Invalid("the profile %s: %w", name, err)
		}
	}
	return p.Command, nil
}
