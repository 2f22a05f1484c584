package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/cordon"
	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/trust"
)

func endorseCommand() *cobra.Command {
	var answer cordon.Review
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
			if given("max-time") && answer.MaxTime <= 0 || given("max-memory") && answer.MaxMemory <= 0 {
				return errors.New("--max-time and --max-memory must be more than 0")
			}
			answer.NoScreen = answer.NoScreen || given("screen") && !answer.Screen
			answer.NoPin = answer.NoPin || given("pin") && !answer.Pin
			if given("min-tier") {
				answer.MinTier = new(cordon.Tier(minTier))
			}
			return nil
		},
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			b, err := cordon.Open(args[0], config)
			if err != nil {
				return err
			}
			answer.Ask = func(review string) error { return ask(ctx, b, review) }
			said, err := b.EndorseWith(answer)
			for _, sentence := range said {
				say("%s", sentence)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&answer.Identity, "identity", "", "endorse without asking if the identity is `DIGEST`")
	cmd.Flags().StringVar(&answer.Shape, "shape", "", "endorse without asking if the shape is `DIGEST`")
	cmd.Flags().BoolVar(&answer.Screen, "screen", false, "screen every call, whether or not it says --screen")
	cmd.Flags().BoolVar(&answer.Pin, "pin", false, "also endorse later bundles of this name and shape, within the terms")
	cmd.Flags().DurationVar(&answer.MaxTime, "max-time", 0, "the longest `TIME` that a call may take (default: as this contract)")
	cmd.Flags().Var((*sizeFlag)(&answer.MaxMemory), "max-memory", "the most memory that a step may use (default: as this contract)")
	cmd.Flags().IntVar(&minTier, "min-tier", 0, "the lowest tier `N` that a VM may have (default: as this contract)")
	cmd.Flags().BoolVar(&answer.NoScreen, "no-screen", false, "do not keep the screen of an earlier endorsement")
	cmd.Flags().BoolVar(&answer.NoPin, "no-pin", false, "end this bundle's pin")
	cmd.Flags().BoolVar(&answer.ResetLimits, "reset-limits", false, "forget the limits that you gave this bundle before")
	cmd.MarkFlagsMutuallyExclusive("screen", "no-screen")
	cmd.MarkFlagsMutuallyExclusive("pin", "no-pin")
	return cmd
}

func ask(ctx context.Context, b *cordon.Bundle, review string) error {
	report, err := b.Inspect()
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, review)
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
		RunE: action(func(_ context.Context, h *host.Host, _ []string) error {
			all, damage := h.Trust.List()
			all = append([]trust.Endorsement{}, slices.DeleteFunc(all, func(e trust.Endorsement) bool { return !e.Active() })...)
			if asJSON {
				return errors.Join(printJSON(all), damage)
			}
			if len(all) == 0 {
				say("Nothing is endorsed.")
				return damage
			}
			return errors.Join(printTable("NAME\tENDORSED\tBY\tTERMS\tIDENTITY", all, func(e trust.Endorsement) []any {
				by := "you"
				if e.Pinned {
					by = "you, pinned"
				} else if e.Under != "" {
					by = "pin " + e.Under.Short()
				}
				return []any{e.Name, e.Endorsed.Local().Format(time.DateOnly), by, e.Terms.String(), e.Identity}
			}), damage)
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
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			revoked, err := revoke(h, args[0])
			for _, e := range revoked {
				say("Revoked %s (%s).", e.Name, e.Identity.Short())
			}
			return err
		}),
	}
}

// revoke ends endorsements. which is a bundle's path, a contract's name, or an identity.
func revoke(h *host.Host, which string) (revoked []trust.Endorsement, err error) {
	before, _ := h.Trust.List() // only to say which pins ended
	if b := bundleAt(which); b != nil {
		revoked, err = h.Trust.RevokeContract(b.Analysis, time.Now())
	} else {
		revoked, err = h.Trust.Revoke(which, time.Now())
	}
	for _, e := range before {
		if e.Pinned && slices.ContainsFunc(revoked, func(r trust.Endorsement) bool { return r.Name == e.Name }) {
			h.Events.Notice("the pin on %s has ended", e.Name)
		}
	}
	return revoked, err
}

// bundleAt returns the bundle at path, or nil if there is none.
func bundleAt(path string) *bundle.Bundle {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	b, _ := bundle.Open(path)
	return b
}
