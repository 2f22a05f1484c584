package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/text"
)

func testCommand() *cobra.Command {
	var only string
	var trace bool
	cmd := &cobra.Command{
		Use:   "test [DIR]",
		Short: "Run the cases in a project's tests folder, with canned services",
		Long: `Run the cases in a project's tests folder. It needs no endorsement, has no network,
and runs no build script: compile the tasks first.

Exit codes: 0 all passed, 1 a case failed, 2 a malformed project or case, or no cases, 3 refused.`,
		Example: "  cordon test\n  cordon test --run 'city order' --trace",
		Args:    arguments(0, 1),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			var count int
			var unwritten error
			err := cordon.TestProject(ctx, folderArgument(args), only, config, func(o cordon.CaseOutcome) {
				count++
				_, err := io.WriteString(results(ctx), describeCase(o, trace))
				unwritten = cmp.Or(unwritten, err)
			})
			if err = cmp.Or(err, unwritten); err == nil {
				say("%s passed", text.Count(count, "case"))
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&only, "run", "", "run only the cases that have `TEXT` in their name or their file's")
	cmd.Flags().BoolVar(&trace, "trace", false, "show each step's arguments, requests, result and time")
	return cmd
}

func describeCase(o cordon.CaseOutcome, trace bool) string {
	verdict, details := "ok", o.Problems
	if o.Problems != nil {
		verdict = "FAIL"
	}
	if trace {
		details = slices.Concat(details, o.Trace)
	}
	if details != nil {
		details = slices.Concat(details, o.Log)
	}
	head := fmt.Sprintf("%-4s  %s:%d: %s (%v)", verdict, o.File, o.Line, o.Name, o.Took.Round(time.Millisecond))
	return strings.Join(append([]string{head}, details...), "\n      ") + "\n"
}
