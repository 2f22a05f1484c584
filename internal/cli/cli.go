// Package cli is Cordon's command line. Results go to stdout, all else to stderr.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"example.com/cordon"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// Exit codes.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	ctx, stop := untilSignalled()
	defer stop()
	// A write to a closed stdout or stderr must fail, not end Cordon in the middle of its work.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	root := Root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	failure, ran := errors.AsType[actionError](err)
	if ran {
		complain(failure.error)
	} else {
		fmt.Fprintf(os.Stderr, "cordon: %s\nSee %s --help.\n", text.EscapeLines(err.Error()), cmd.CommandPath())
	}
	switch {
	case cmd.Annotations[passesExit] != "":
		return runExitCode(ctx, err)
	case closedStdout(err) != nil:
		return exitSignalled + int(syscall.SIGPIPE)
	case errors.Is(err, fault.ErrRefused):
		return exitRefused
	case !ran || errors.Is(err, fault.ErrInvalid):
		return exitUsage
	default:
		return exitFailed
	}
}

// closedStdout returns the error in err that says that stdout's reader has left, if any.
func closedStdout(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == os.Stdout.Name() && errors.Is(failed, syscall.EPIPE) {
		return failed
	}
	return nil
}

// A signalError is the cause of a context that a signal ended.
type signalError syscall.Signal

func (s signalError) Error() string { return syscall.Signal(s).String() }

// untilSignalled returns a context that the first signal ends. A second ends the process at once.
func untilSignalled() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		select {
		case s := <-signals:
			cancel(signalError(s.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// complain shows each of the errors joined in err on a line of its own. A line
// break within one may be an author's or a task's, so it is escaped.
func complain(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		for _, part := range joined.Unwrap() {
			complain(part)
		}
		return
	}
	if closed := closedStdout(err); closed != nil && closed.Error() == err.Error() {
		return // as other programs say nothing of it
	}
	excerpt, _ := errors.AsType[fault.Excerpt](err)
	if before, after, found := strings.Cut(err.Error(), excerpt.Error()); excerpt != nil && found {
		fmt.Fprintln(os.Stderr, "cordon:", text.Escape(before)+excerpt.Error()+text.Escape(after))
		return
	}
	say("cordon: %v", err)
}

// Root returns the tree of commands, from which manual pages and completions are made too.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "cordon",
		Short: "Run code you don't trust on data you care about",
		Long: `Cordon shows which parts of an input can reach which outside service, and runs
the code only in sandboxes that it has checked.

Exit codes: 0 success, 1 the function failed, 2 bad usage or input, 3 refused.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Use a contract", inspectCommand(), endorseCommand(), withRef(callCommand()), diffCommand(), listCommand(), revokeCommand(), policyCommand(), pullCommand(), withRef(mcpCommand()), serveCommand())
	group("Write one", initCommand(), addCommand(), buildCommand(), testCommand(), signCommand(), pushCommand())
	group("Run a command in a VM", withRef(runCommand()), sandboxCommand(), changesCommand(), applyCommand(), withRef(openCommand()), releaseCommand(), imageCommand(), dataCommand(), profileCommand())
	group("Look after this machine", logCommand(), storeCommand(), doctorCommand(), pruneCommand(), versionCommand())
	return root
}

// An actionError comes from a command that was well formed.
type actionError struct{ error }

func (e actionError) Unwrap() error { return e.error }

// action adapts the body of a command to cobra.
func action(do func(ctx context.Context, h *host.Host, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store.Attend(cmd.Context(), event.Sink(show).Notice)
		h, err := host.Open(host.Config{}, show)
		if err == nil {
			if cmd.Name() != "prune" { // which sweeps aloud
				_, _ = h.Sweep()
			}
			err = do(cmd.Context(), h, args)
		}
		if err != nil {
			return actionError{err}
		}
		return nil
	}
}

// config is how every command uses package cordon.
var config = cordon.Config{Events: show, Journal: true}

// show writes an event to stderr.
func show(e event.Event) { fmt.Fprintln(os.Stderr, e) }

// arguments requires from least to most arguments, and shows the usage line otherwise.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// say tells the user something that is not a result.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, text.Escape(fmt.Sprintf(format, args...)))
}

func printJSON(v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return text.WriteJSON(os.Stdout, data)
}

// printTable writes a row for each item, under tab-separated headings. Every cell is escaped.
func printTable[T any](headings string, items []T, row func(T) []any) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, headings)
	for _, item := range items {
		var cells []string
		for _, cell := range row(item) {
			cells = append(cells, text.Escape(fmt.Sprint(cell)))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// interruptible waits for work that may block on a terminal or a pipe, or for Ctrl-C.
func interruptible[T any](ctx context.Context, work func() (T, error)) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := work()
		done <- outcome{result, err}
	}()
	select {
	case out := <-done:
		return out.result, out.err
	case <-ctx.Done():
		return result, errors.New("interrupted")
	}
}
