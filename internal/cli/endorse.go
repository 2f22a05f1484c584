package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

func endorseCommand() *cobra.Command {
	var answer app.Answer
	var minTier int
	cmd := &cobra.Command{
		Use:   "endorse BUNDLE",
		Short: "Review a bundle and allow it to run",
		Long: `Shows who can learn what, and asks. A script answers with the identity or the
shape that was reviewed, as cordon inspect prints them.

With --pin, a later bundle of the same name is endorsed without asking if it has
the same shape and is within the terms: by default, what this contract needs.

Endorsing a bundle again keeps its screen, pin and limits, and a new version of a
screened name is screened, unless a flag says otherwise.`,
		Args: arguments(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			given := cmd.Flags().Changed
			if given("max-time") && answer.Terms.MaxTime <= 0 || given("max-memory") && answer.Terms.MaxMemory <= 0 {
				return errors.New("--max-time and --max-memory must be more than 0")
			}
			answer.Terms.NoScreen = answer.Terms.NoScreen || given("screen") && !answer.Terms.Screen
			answer.Terms.NoPin = answer.Terms.NoPin || given("pin") && !answer.Terms.Pin
			if given("min-tier") {
				answer.Terms.MinTier = new(policy.Tier(minTier))
			}
			return nil
		},
		RunE: action(func(ctx context.Context, a *app.App, args []string) error {
			b, err := app.Open(args[0])
			if err != nil {
				return err
			}
			choice := a.Resolve(b, answer.Terms)
			terms, err := choice.Terms(b.Analysis)
			if err == nil {
				err = a.CheckState()
			}
			if err != nil {
				return err
			}
			if answer.Identity == "" && answer.Shape == "" {
				if err := review(ctx, a, b); err != nil {
					return err
				}
				answer.Identity = string(b.Contract.Identity())
			}
			if err := a.Endorse(b, answer); err != nil {
				return err
			}
			say("Endorsed %s (%s).", b.Contract.Name(), b.Contract.Identity().Short())
			if choice.Pin {
				say("Pinned: an update of the same shape needs no review within these terms: %v.", terms)
			}
			if choice.Screen {
				say("Every call of it will be screened, until you endorse it with --no-screen.")
			} else if choice.NoScreen {
				say("Its calls will not be screened, unless they say --screen.")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&answer.Identity, "identity", "", "endorse without asking if the identity is `DIGEST`")
	cmd.Flags().StringVar(&answer.Shape, "shape", "", "endorse without asking if the shape is `DIGEST`")
	cmd.Flags().BoolVar(&answer.Terms.Screen, "screen", false, "screen every call, whether or not it says --screen")
	cmd.Flags().BoolVar(&answer.Terms.Pin, "pin", false, "also endorse later bundles of this name and shape, within the terms")
	cmd.Flags().DurationVar(&answer.Terms.MaxTime, "max-time", 0, "the longest `TIME` that a call may take (default: as this contract)")
	cmd.Flags().Var((*sizeFlag)(&answer.Terms.MaxMemory), "max-memory", "the most memory that a step may use (default: as this contract)")
	cmd.Flags().IntVar(&minTier, "min-tier", 0, "the lowest tier `N` that a VM may have (default: as this contract)")
	cmd.Flags().BoolVar(&answer.Terms.NoScreen, "no-screen", false, "do not keep the screen of an earlier endorsement")
	cmd.Flags().BoolVar(&answer.Terms.NoPin, "no-pin", false, "end this bundle's pin")
	cmd.Flags().BoolVar(&answer.Terms.ResetLimits, "reset-limits", false, "forget the limits that you gave this bundle before")
	cmd.MarkFlagsMutuallyExclusive("screen", "no-screen")
	cmd.MarkFlagsMutuallyExclusive("pin", "no-pin")
	return cmd
}

func review(ctx context.Context, a *app.App, b *app.Bundle) error {
	report, err := a.Inspect(b)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, explain.Contract(b.Analysis, report.Endorsed))
	if base, changes := a.Update(b); len(changes) > 0 {
		fmt.Fprintf(os.Stderr, "Against the one that you endorsed (%s):\n%s\n", base.Identity.Short(), explain.Changes(changes))
	}
	if !isTerminal(os.Stdin) {
		return fault.Refused("not endorsed: there is no terminal to ask on; once you have reviewed it, add --identity %s", report.Identity)
	}
	if !confirm(ctx, "Endorse "+report.Name+"?") {
		return fault.Refused("not endorsed")
	}
	return nil
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// confirm asks on the terminal. Anything but a yes is a no.
func confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	line, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	reply := strings.ToLower(strings.TrimSpace(line))
	return err == nil && (reply == "y" || reply == "yes")
}

func listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the contracts that you have endorsed",
		Args:  arguments(0, 0),
		RunE: action(func(_ context.Context, a *app.App, _ []string) error {
			all, damage := a.Endorsements()
			if asJSON {
				return errors.Join(printJSON(all), damage)
			}
			if len(all) == 0 {
				say("Nothing is endorsed.")
				return damage
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tENDORSED\tBY\tTERMS\tIDENTITY")
			for _, e := range all {
				by := "you"
				if e.Pinned {
					by = "you, pinned"
				} else if e.Under != "" {
					by = "pin " + e.Under.Short()
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", text.Escape(e.Name), e.Endorsed.Local().Format(time.DateOnly), by, text.Escape(e.Terms.String()), e.Identity)
			}
			return errors.Join(table.Flush(), damage)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke BUNDLE|NAME|IDENTITY",
		Short: "Withdraw an endorsement, or all those of a name, and end its pin",
		Args:  arguments(1, 1),
		RunE: action(func(_ context.Context, a *app.App, args []string) error {
			revoked, err := a.Revoke(args[0])
			for _, e := range revoked {
				say("Revoked %s (%s).", e.Name, e.Identity.Short())
			}
			return err
		}),
	}
}
