package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/text"
)

type logFlags struct {
	verify, asJSON, details, forget bool
	ref                             string
}

func logCommand() *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "log [RUN | last | SANDBOX]",
		Short: "Show past runs and endorsements, or one run's receipt",
		Long:  "Exits 3 if the log's hash chain is broken. With a run, it checks only that entry and the log's length.",
		Args:  arguments(0, 1),
		RunE: action(func(_ context.Context, h *host.Host, args []string) error {
			switch {
			case len(args) == 1 && f.ref != "":
				return fault.Invalid("give either --ref or a run or sandbox, not both")
			case len(args) == 1 && lasting.IsName(args[0]):
				return f.oneSandbox(h.Journal, args[0])
			case len(args) == 1:
				return f.oneRun(h.Journal, args[0])
			case f.forget:
				return h.Journal.ForgetAll()
			case f.verify:
				count := 0
				last, err := h.Journal.Events(func(journal.Event) { count++ })
				if err == nil {
					fmt.Printf("The log is whole: %s, ending in %q\n", text.Count(count, "event"), last)
				}
				return err
			}
			return f.list(h.Journal, func(e journal.Event) bool { return f.ref == "" || e.Ref == f.ref })
		}),
	}
	cmd.Flags().BoolVar(&f.verify, "verify", false, "only check the chain, and print its last hash")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON Lines")
	cmd.Flags().BoolVar(&f.details, "details", false, "show the commands of each cordon run and sandbox, and the names that it was denied")
	cmd.Flags().BoolVar(&f.forget, "forget", false, "delete those details, of one run or of all; the log stays whole")
	cmd.Flags().StringVar(&f.ref, "ref", "", "list only the runs that were given this reference, `TEXT`")
	cmd.MarkFlagsMutuallyExclusive("verify", "ref", "forget")
	cmd.MarkFlagsMutuallyExclusive("verify", "details", "forget")
	return cmd
}

func (f logFlags) oneRun(log *journal.Journal, name string) error {
	prefix := name
	if prefix == runid.Last {
		prefix = ""
	}
	r, broken := log.Find(prefix)
	switch {
	case r == nil:
		return cmp.Or(broken, fault.Invalid("the log has no run %.40q; see cordon log", name))
	case f.forget:
		return errors.Join(log.Forget(r.Name()), broken)
	case r.Receipt == nil && !f.details:
		return errors.Join(printJSON(r), broken)
	case !f.details:
		return errors.Join(printJSON(r.Receipt), broken)
	}
	d, err := log.Details(r.Name())
	switch {
	case d == nil:
		err = cmp.Or(err, fault.Invalid("no details of the run %s are kept: only cordon run has any, until they are forgotten", r.Name()))
	case f.asJSON:
		err = printJSON(d)
	default:
		showDetails(os.Stdout, "", d, cmp.Or(r.Receipt, new(receipt.Receipt)).Denials)
	}
	return errors.Join(err, broken)
}

// oneSandbox shows when a sandbox was started, allowed or denied a host, and what was done in it.
func (f logFlags) oneSandbox(log *journal.Journal, name string) error {
	runs := map[string]bool{}
	var unforgotten error
	f.details = !f.forget
	err := f.list(log, func(e journal.Event) bool {
		if e.Sandbox == name {
			if runs[e.Run] = true; f.forget && e.Run != "" {
				unforgotten = cmp.Or(unforgotten, log.Forget(e.Run))
			}
		}
		return !f.forget && (e.Sandbox == name || e.Receipt != nil && e.Receipt.Run != "" && runs[e.Receipt.Run])
	})
	if err == nil && len(runs) == 0 {
		return fault.Invalid("the log has no run %.40q, and no such sandbox; see cordon log", name)
	}
	return errors.Join(err, unforgotten)
}

func (f logFlags) list(log *journal.Journal, wanted func(journal.Event) bool) error {
	out := bufio.NewWriter(os.Stdout)
	var unread error
	started := map[string]string{} // the sandbox of each run, whose details go with its start
	_, err := log.Events(func(e journal.Event) {
		if !wanted(e) {
			return
		}
		run := e.Run
		if e.Run != "" {
			started[e.Run] = e.Sandbox
		} else if e.Receipt != nil {
			if e.Sandbox = started[e.Receipt.Run]; e.Sandbox == "" {
				run = journal.RunOf(e.Receipt)
			}
		}
		var d *journal.Details
		if f.details {
			var problem error
			d, problem = log.Details(run)
			unread = cmp.Or(unread, problem)
		}
		showEntry(out, e, d, f.asJSON)
	})
	return errors.Join(out.Flush(), err, unread)
}

func showEntry(out *bufio.Writer, e journal.Event, d *journal.Details, asJSON bool) {
	if asJSON {
		data, _ := json.Marshal(struct { // it was JSON a moment ago
			journal.Event
			Details *journal.Details `json:"details,omitempty"`
		}{e, d})
		text.BufferJSON(out, data)
		return
	}
	what := fmt.Sprintf("%s %s (%s)", e.Event, e.Contract, e.Identity.Short())
	var denials int64
	if e.Sandbox != "" && e.Receipt != nil {
		what = fmt.Sprintf("sandbox %s: stop %s %s", e.Sandbox, e.Receipt.Run, e.Receipt.Outcome)
	} else if e.Sandbox != "" {
		what = fmt.Sprintf("sandbox %s: %s %s", e.Sandbox, e.Event, e.Host+e.Run)
	} else if r := e.Receipt; r != nil {
		denials = r.Denials
		what = fmt.Sprintf("run %s: %s %s (%s) %s", journal.RunOf(r), r.Contract, r.Function, r.Identity.Short(), r.Outcome)
	} else if e.Event == journal.Begin && e.Intent != nil {
		what = fmt.Sprintf("run %s: %s %s (%s)", e.Run, e.Contract, e.Intent.Function, e.Identity.Short())
	}
	switch e.Outcome {
	case journal.Running:
		what += " running"
	case journal.NoOutcome:
		what += " begun, with no outcome"
	default:
	}
	if e.Ref != "" {
		what += ", ref " + quoteWords(e.Ref)
	}
	fmt.Fprintln(out, e.Time.Local().Format(time.DateTime)+" ", text.Escape(what))
	if d != nil {
		showDetails(out, "    ", d, denials)
	}
}

func showDetails(out io.Writer, indent string, d *journal.Details, denials int64) {
	line := func(s string) { fmt.Fprintln(out, indent+text.Escape(s)) }
	if d.Image != "" {
		line("image: " + quoteWords(d.Image))
	}
	if !d.Lasting {
		line("command: " + cmp.Or(quoteWords(d.Command...), "(the image's own)"))
	}
	for _, command := range d.Commands {
		line("command: " + quoteWords(command...))
	}
	if denials > 0 {
		line("denied " + text.Count(denials, "request") + ". The command chose these names, and there may be more:")
	} else if d.Denied != nil {
		line("denied these names, which its commands chose, and perhaps more:")
	}
	for _, name := range d.Denied {
		line("  " + quoteWords(name))
	}
}

// quoteWords joins words, and quotes any that is not plain as a shell would need.
func quoteWords(words ...string) string {
	var quoted []string
	for _, word := range words {
		if !shellWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted = append(quoted, word)
	}
	return strings.Join(quoted, " ")
}
