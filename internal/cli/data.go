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
	"time"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

func dataCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "data",
		Short: "Pack a large input once, to use in many runs",
		Example: `  cordon data pack deps ./node_modules
  cordon run --in deps=data:deps -- ls /in/deps`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(dataPackCommand(), dataListCommand(), dataRemoveCommand())
	return cmd
}

func dataPackCommand() *cobra.Command {
	var filter files.Filter
	cmd := &cobra.Command{
		Use:   "pack NAME PATH",
		Short: "Store a folder or file as a read-only data disk, and print its digest",
		Args:  arguments(2, 2),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			kind := value.Dir
			if info, err := os.Stat(args[1]); err == nil && info.Mode().IsRegular() {
				kind = value.File
			}
			filter.Anywhere, filter.Notice = true, h.Events.Notice
			handle, err := filter.Admit(kind, "", args[1])
			if err := cmp.Or(filter.Check(), err); err != nil {
				return err
			}
			record, replaced, err := disk.PackData(ctx, h.Home, args[0], filter, files.Handle(handle))
			if replaced {
				h.Events.Notice("replaced the earlier data disk %q", args[0])
			}
			if err != nil {
				return err
			}
			say("Packed %s (%s). Use it with --in %[1]s=data:%[1]s.", record.Name, text.Size(record.Size))
			_, err = fmt.Println(record.Digest)
			return err
		}),
	}
	cmd.Flags().StringArrayVar(&filter.Include, "include", nil, "let in secret-shaped paths that match this `PATTERN`")
	cmd.Flags().StringArrayVar(&filter.Exclude, "exclude", nil, "leave out paths that match this `PATTERN`")
	return cmd
}

func dataListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the data disks",
		Args:    arguments(0, 0),
		RunE: action(func(_ context.Context, h *host.Host, _ []string) error {
			all, damage := disk.ListData(h.Home)
			if asJSON {
				return errors.Join(printJSON(all), damage)
			}
			if len(all) == 0 {
				say("There are no data disks to use.")
				return damage
			}
			return errors.Join(printTable("NAME\tSIZE\tPACKED\tDIGEST", all, func(r disk.Record) []any {
				return []any{r.Name, text.Size(r.Size), r.Packed.Local().Format(time.DateOnly), r.Digest}
			}), damage)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func dataRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove data disks",
		Args:  arguments(1, math.MaxInt),
		RunE: action(func(_ context.Context, h *host.Host, names []string) error {
			var failures []error
			for _, name := range names {
				err := removeData(h, name)
				if failures = append(failures, err); err == nil {
					say("Removed %s.", name)
				}
			}
			return errors.Join(failures...)
		}),
	}
}

func removeData(h *host.Host, name string) error {
	isIt := func(in string) bool { return strings.HasSuffix("="+in, "="+sandbox.DataPrefix+name) }
	if users := lasting.Using(h.Home, func(s lasting.Settings) bool { return slices.ContainsFunc(s.Inputs, isIt) }); users != nil {
		return fault.Refused("the sandbox %s starts with the data disk %s: remove that first, with cordon sandbox rm", text.List(users), name)
	}
	return disk.RemoveData(h.Home, name)
}
