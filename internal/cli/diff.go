package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
)

func diffCommand() *cobra.Command {
	var asJSON bool
	var failOn string
	var rules []string
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Say in words what changed between two bundles",
		Long: `Lists the changes in exposure, stores, API, services, relays, limits and code. A line
that starts with ! lets some service get or do more than before, or a store keep more.`,
		Example: `  cordon diff v1.cordon v2.cordon --fail-on widen --deny 'order.name reaches no service'`,
		Args:    arguments(2, 2),
		RunE: action(func(_ context.Context, _ *host.Host, args []string) error {
			if !slices.Contains([]string{"never", "widen", "shape", "any"}, failOn) {
				return fault.Invalid("--fail-on must be never, widen, shape or any, not %.40q", failOn)
			}
			before, err := cordon.Open(args[0], config)
			if err != nil {
				return err
			}
			after, err := cordon.Open(args[1], config)
			if err != nil {
				return err
			}
			broken := after.CheckRules(rules)
			if errors.Is(broken, fault.ErrInvalid) {
				return broken
			}
			d := cordon.Diff(before, after)
			if asJSON {
				err = printJSON(d)
			} else {
				_, err = io.WriteString(os.Stdout, differenceText(d))
			}
			return errors.Join(err, broken, diffFailure(d, failOn))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&failOn, "fail-on", "never", "exit 3 on a `CHANGE`: widen, shape or any")
	denyFlag(cmd, &rules)
	return cmd
}

func diffFailure(d cordon.Difference, failOn string) error {
	switch {
	case failOn == "widen" && d.Widens:
		return fault.Refused("the new bundle lets a service get or do more, or a store keep more")
	case failOn == "shape" && d.Old.Shape != d.New.Shape:
		return fault.Refused("the new bundle has another shape")
	case failOn == "any" && d.Old.Identity != d.New.Identity:
		return fault.Refused("the new bundle has another identity")
	}
	return nil
}

func differenceText(d cordon.Difference) string {
	if len(d.Changes) == 0 {
		return "They are the same contract.\n"
	}
	if d.Old.Shape == d.New.Shape {
		return explain.Changes(d.Changes) + "The shape is the same: so are the API, the services and the exposure.\n"
	}
	return explain.Changes(d.Changes)
}
