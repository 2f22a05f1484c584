// Package rehearse runs the cases of a project that no one has endorsed, through the
// one pipeline, with canned services and throwaway state.
package rehearse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/author"
	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
)

// An Outcome is how one case went. Each of its strings is one line that is safe to display.
type Outcome struct {
	File string
	Line int
	Name string
	Took time.Duration
	// Problems are the ways in which it differed from what was expected. With none, it passed.
	Problems []string
	// Log is what its tasks printed, with denials and notices.
	Log []string
	// Trace has each step's arguments, requests, result and time.
	Trace []string
}

// Run builds the project in dir, and reports each of its cases whose file or name has the words only.
// The error is a fault.ErrFailed if any of them fails.
func Run(ctx context.Context, h *host.Host, dir, only string, report func(Outcome)) error {
	b, err := build(ctx, h, dir)
	if err != nil {
		return err
	}
	cases, err := author.ReadCases(dir, b.Analysis)
	if err != nil {
		return err
	}
	cases = slices.DeleteFunc(cases, func(c author.Case) bool { return !strings.Contains(c.Name, only) && !strings.Contains(c.File, only) })
	if len(cases) == 0 {
		return fault.Invalid("no case has %q in its name or its file's", only)
	}
	failed := 0
	for _, c := range cases {
		outcome, err := runCase(ctx, h, b, c)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", c.File, c.Calls[0].Line, err)
		}
		if report(outcome); outcome.Problems != nil {
			failed++
		}
	}
	if failed > 0 {
		return fault.Failed("%d of %s failed", failed, text.Count(len(cases), "case"))
	}
	return nil
}

// build makes a bundle that is never saved. It fetches no image, since no VM will run.
func build(ctx context.Context, h *host.Host, dir string) (*bundle.Bundle, error) {
	h, remove, err := h.Throwaway(h.Events)
	if err != nil {
		return nil, err
	}
	defer remove()
	tools := h.BuildTools(dir)
	tools.Confined = true
	tools.Image = func(_ context.Context, name string) (string, error) { return string(digest.Of([]byte(name))), nil }
	return author.Build(ctx, dir, tools)
}

// runCase stops at the first call that differs, since the next ones build on its stores.
func runCase(ctx context.Context, h *host.Host, b *bundle.Bundle, c author.Case) (Outcome, error) {
	var s *script
	h, remove, err := h.Throwaway(func(e event.Event) { s.hear(e) })
	if err != nil {
		return Outcome{}, err
	}
	defer remove()
	began := time.Now()
	o := Outcome{File: text.Escape(c.File), Line: c.Calls[0].Line, Name: text.Escape(c.Name)}
	for i, call := range c.Calls {
		s = newScript(call)
		problems, trace, err := perform(ctx, h, b, s)
		if err != nil {
			return Outcome{}, err
		}
		if i > 0 && problems != nil {
			o.Problems = []string{fmt.Sprintf("in call %d, on line %d:", i+1, call.Line)}
		}
		o.Problems, o.Trace, o.Log = appendEscaped(o.Problems, problems), appendEscaped(o.Trace, trace), append(o.Log, s.log...)
		if problems != nil {
			break
		}
	}
	o.Took = time.Since(began)
	return o, nil
}

func appendEscaped(to, lines []string) []string {
	for _, line := range lines {
		to = append(to, text.Escape(line))
	}
	return to
}

// perform makes the call of a script. Its error is one that no case can expect.
func perform(ctx context.Context, h *host.Host, b *bundle.Bundle, s *script) (problems, trace []string, err error) {
	request := plan.Request{Timing: engine.Open, Files: files.Filter{Inline: true}, Ungated: "a test has no result to compare"}
	p, err := plan.New(trust.Rehearsal(b.Analysis), s.Function, request, run.ThisMachine())
	if err != nil {
		return nil, nil, err
	}
	var rules []egress.Rule
	for _, step := range p.Steps {
		rules = append(rules, step.Rules...)
	}
	network, err := egress.Canned(rules, s.answer)
	if err != nil {
		return nil, nil, err
	}
	defer network.Close()
	runner, err := run.New(run.Config{Plan: p, Host: h, Network: network, Machines: h.Hypervisor(host.VMOptions{}), Trace: s.used}, b.Blob)
	if err != nil {
		return nil, nil, err
	}
	call := run.Call{Input: s.Input}
	_, failure := runner.Execute(ctx, &call)
	runner.Close()
	if failure != nil && (ctx.Err() != nil || !errors.Is(failure, fault.ErrFailed)) {
		return nil, nil, failure
	}
	if failure == nil { // a result's files are written out in another form than a case's
		if call.Result, err = value.Parse(files.InlineType(p.Function.Type.Result), call.Result); err != nil {
			return nil, nil, err
		}
	}
	return s.judge(call.Result, failure), s.trace(p.Steps, call.Result, failure), nil
}
