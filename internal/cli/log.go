package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/text"
)

func logCommand() *cobra.Command {
	var verify, asJSON bool
	cmd := &cobra.Command{
		Use:   "log [RUN | last]",
		Short: "Show past runs and endorsements, or one run's receipt",
		Long:  "Exits 3 if the log's hash chain is broken. With a run, it checks only that entry and the log's length.",
		Args:  arguments(0, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			switch {
			case len(args) == 1:
				prefix := args[0]
				if prefix == runid.Last {
					prefix = ""
				}
				r, err := h.Journal.Find(prefix)
				if r == nil {
					return cmp.Or(err, fault.Invalid("the log has no run %.40q; see cordon log", args[0]))
				}
				return errors.Join(printJSON(r), err)
			case verify:
				count := 0
				last, err := h.Journal.Read(func(journal.Entry) { count++ })
				if err == nil {
					fmt.Printf("The log is whole: %s, ending in %q\n", text.Count(count, "event"), last)
				}
				return err
			}
			out := bufio.NewWriter(os.Stdout)
			_, err := h.Journal.Read(func(e journal.Entry) { showEntry(out, e, asJSON) })
			return errors.Join(out.Flush(), err)
		}),
	}
	cmd.Flags().BoolVar(&verify, "verify", false, "only check the chain, and print its last hash")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}

func showEntry(out *bufio.Writer, e journal.Entry, asJSON bool) {
	if asJSON {
		data, _ := json.Marshal(e) // it was JSON a moment ago
		text.BufferJSON(out, data)
		return
	}
	what := fmt.Sprintf("%s %s (%s)", e.Event, e.Contract, e.Identity.Short())
	if r := e.Receipt; r != nil {
		what = fmt.Sprintf("run %s: %s %s (%s) %s", r.Run, r.Contract, r.Function, r.Identity.Short(), r.Outcome)
	}
	fmt.Fprintln(out, e.Time.Local().Format(time.DateTime)+" ", text.Escape(what))
}
