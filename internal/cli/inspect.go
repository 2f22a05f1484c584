package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/store"
)

func inspectCommand() *cobra.Command {
	var asJSON bool
	var html string
	var rules []string
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE",
		Short: "Show who can learn what, without running anything",
		Example: `  cordon inspect shipping.cordon --html shipping.html
  cordon inspect shipping.cordon --deny 'order.address reaches only geo.example.com'`,
		Args: arguments(1, 1),
		RunE: action(func(_ context.Context, _ *host.Host, args []string) error {
			b, err := cordon.Open(args[0], config)
			if err != nil {
				return err
			}
			broken := b.CheckRules(rules)
			if errors.Is(broken, fault.ErrInvalid) {
				return broken
			}
			if html != "" {
				return errors.Join(writePage(html, b), broken)
			}
			return errors.Join(printReport(b, asJSON), broken)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&html, "html", "", "write a page for a browser to `FILE`, or to stdout for -")
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	denyFlag(cmd, &rules)
	return cmd
}

func printReport(b *cordon.Bundle, asJSON bool) error {
	report, err := b.Inspect()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(report)
	}
	words, err := b.Explain()
	if err == nil {
		_, err = io.WriteString(os.Stdout, words)
	}
	if report.PinAdmits {
		say("Your pin on %s will endorse it when it is first called.", report.Name)
	}
	return err
}

func writePage(path string, b *cordon.Bundle) error {
	fill := func(f *os.File) error {
		w := bufio.NewWriter(f)
		return errors.Join(b.WritePage(w), w.Flush())
	}
	if path == "-" {
		return fill(os.Stdout)
	}
	if _, err := cordon.Open(path, config); err == nil {
		return fault.Invalid("%s is a bundle, which the page would replace; name another file", path)
	}
	return store.Write(path, 0o644, fill)
}

func denyFlag(cmd *cobra.Command, rules *[]string) {
	cmd.Flags().StringArrayVar(rules, "deny", nil, "exit 3 if the bundle breaks `RULE`: 'FIELD reaches no service' or 'FIELD reaches only HOST, HOST as VIEW'")
}
