package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/app"
	"example.com/cordon/internal/explain"
)

func inspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE",
		Short: "Show who can learn what, without running anything",
		Args:  arguments(1, 1),
		RunE: action(func(_ context.Context, a *app.App, args []string) error {
			b, err := app.Open(args[0])
			if err != nil {
				return err
			}
			report, err := a.Inspect(b)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(report)
			}
			_, err = io.WriteString(os.Stdout, explain.Contract(b.Analysis, report.Endorsed))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func denyFlag(cmd *cobra.Command, rules *[]string) {
	cmd.Flags().StringArrayVar(rules, "deny", nil, "exit 3 if the bundle breaks `RULE`: 'FIELD reaches no service' or 'FIELD reaches only HOST, HOST'")
}
