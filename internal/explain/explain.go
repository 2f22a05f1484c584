// Package explain puts what Cordon derived from a contract into plain words:
// what it exposes, how it differs from another, and which rules it breaks.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

// A Standing is what the caller's own machine says of a bundle, in sentences.
type Standing struct {
	Signature, Compliance string
	Breaches              []string
}

// Contract answers "who can learn what?" for a terminal.
func Contract(a *flow.Analysis, endorsed bool, standing Standing) string {
	var b strings.Builder
	state := "not endorsed"
	if endorsed {
		state = "endorsed"
	}
	if a.Contract.Parallel() {
		state += ", parallel"
	}
	fmt.Fprintf(&b, "%s (%s)\n", a.Contract.Name(), state)
	authorsWords(&b, a.Contract.Version(), a.Contract.Description())
	for _, f := range a.Functions {
		fmt.Fprintf(&b, "\n%s(%s)\n", f.Name, strings.Join(f.Input.Names(), ", "))
		authorsWords(&b, "", f.Description)
		exposure(&b, f, Later(a, f))
		steps(&b, f)
	}
	summary(&b, a)
	fmt.Fprintf(&b, "\n%s\n", text.Escape(standing.Signature))
	if standing.Compliance != "" {
		fmt.Fprintf(&b, "%s\n", text.Escape(standing.Compliance))
	}
	for _, breach := range standing.Breaches {
		fmt.Fprintf(&b, "  ! %s\n", text.Escape(breach))
	}
	fmt.Fprintf(&b, "\nidentity  %s\nshape     %s\n", a.Contract.Identity(), a.Shape)
	return text.EscapeLines(b.String())
}

// summary gives what holds for the contract as a whole.
func summary(b *strings.Builder, a *flow.Analysis) {
	for _, store := range a.Stores {
		fmt.Fprintf(b, "\nStore %s, on this machine (%s)\n", store.Name, Keeping(store))
		if len(store.Folded) == 0 {
			b.WriteString("  No function puts to it.\n")
		} else {
			b.WriteString("  It may hold")
			parts(b, store.Folded)
		}
		for _, url := range store.Account.Sources {
			fmt.Fprintf(b, "      what %s answers\n", url)
		}
	}
	totals := Totals(a)
	if len(a.Functions) > 1 && len(totals) > 0 {
		b.WriteString("\nIn total, over all functions\n")
		for _, total := range totals {
			if len(total.Parts) == 0 {
				fmt.Fprintf(b, "  %s may get none of the input, but learns of calls.\n", total.URL)
			} else {
				fmt.Fprintf(b, "  %s may get:\n      %s\n", total.URL, strings.Join(total.Parts, "\n      "))
			}
		}
	}
	if cautions := Cautions(totals); len(cautions) > 0 {
		fmt.Fprintf(b, "\nWhat views give away\n  ! %s\n", strings.Join(cautions, "\n  ! "))
	}
}

func exposure(b *strings.Builder, f *flow.Function, later []flow.Exposure) {
	if len(f.Exposures)+len(later) == 0 {
		b.WriteString("  It calls no service: nothing leaves this machine.\n")
	}
	for _, e := range f.Exposures {
		fmt.Fprintf(b, "  %s may get", Service(e.Endpoint))
		if len(e.Folded) == 0 {
			b.WriteString(" none of the input, but learns of the call.\n")
		} else {
			parts(b, e.Folded)
		}
		for _, warning := range Warnings(e.Endpoint) {
			fmt.Fprintf(b, "    ! %s\n", warning)
		}
	}
	for _, e := range later {
		fmt.Fprintf(b, "  Through a store, when another function calls it, %s may get", e.URL)
		parts(b, e.Folded)
	}
	if len(f.Private) > 0 {
		b.WriteString("  Reaches no one")
		parts(b, f.Private)
	} else if len(f.Type.Params) > 0 && len(f.Exposures)+len(later) > 0 {
		b.WriteString("  Every part of the input may reach a service" + inPart(slices.Concat(f.Exposures, later)) + ".\n")
	}
	for _, relay := range f.Relays {
		fmt.Fprintf(b, "  Relay: what %s answers can reach %s.\n", relay[0], relay[1])
	}
	if len(f.Exposures) > 0 {
		b.WriteString("  If a service's host is shared, anyone with an account there may get the same.\n")
	}
}

func inPart(exposures []flow.Exposure) string {
	for _, e := range exposures {
		if slices.ContainsFunc(e.Folded, func(name string) bool { return !flow.ParseAtom(name).View.Whole() }) {
			return ", whole or as a view"
		}
	}
	return ""
}

func parts(b *strings.Builder, names []string) {
	b.WriteString(":\n")
	for _, name := range names {
		fmt.Fprintf(b, "      %s\n", Part(name))
	}
}

// Part names an atom, or a folded part of the input, in words.
func Part(name string) string {
	atom := flow.ParseAtom(name)
	if atom.Field == flow.Called {
		return "whether and when " + atom.StoredBy + " was called"
	}
	part := atom.View.Words(field(atom.Field))
	if atom.StoredBy != "" {
		part += " (stored by any call of " + atom.StoredBy + ")"
	}
	return part
}

func field(name string) string {
	if list, ok := strings.CutSuffix(name, "#length"); ok {
		return "the length of " + list
	}
	if variant, ok := strings.CutSuffix(name, "#case"); ok {
		return "which case " + variant + " holds"
	}
	return name
}

// Service names a service by its URL and methods. The author's nickname for it is no evidence.
func Service(e contract.Endpoint) string {
	if len(e.Methods) == 0 {
		return e.URL
	}
	return e.URL + " (" + strings.Join(e.Methods, ", ") + ")"
}

// Warnings returns what a caller should weigh about a service.
func Warnings(e contract.Endpoint) []string {
	warnings := e.Parsed.Warnings()
	if strings.Contains("."+e.Parsed.Host(), ".xn--") {
		warnings = append(warnings, "an international name, shown as punycode: its letters may imitate another host's")
	}
	if len(e.Secrets) > 0 {
		warnings = append(warnings, fmt.Sprintf("needs your %s, granted with --secret; a service that echoes a secret gives it to the task", text.List(e.Secrets)))
	}
	return warnings
}

func steps(b *strings.Builder, f *flow.Function) {
	if len(f.Order) == 0 {
		return
	}
	order := ", in order,"
	if f.Parallel {
		order = ""
	}
	fmt.Fprintf(b, "\n  Steps%s and their limits:\n", order)
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, step := range f.Order {
		fmt.Fprintf(table, "      %s\t%s\t%s\n", step.Name, Kind(step), Limits(f, step))
	}
	table.Flush()
	for _, image := range Images(f) {
		fmt.Fprintf(b, "  Needs the image %s\n", image)
	}
	fmt.Fprintf(b, "  %s\n", Waiting(f))
}

// Kind says how a step runs.
func Kind(step flow.Step) string {
	t := step.Task
	if step.Store != nil {
		return string(t.Kind) + " " + step.Store.Name
	}
	if t.Kind == contract.VM {
		return fmt.Sprintf("VM, tier %d", t.Tier)
	}
	return string(t.Kind)
}

// Images returns the images that f's steps need, sorted. None is in the bundle.
func Images(f *flow.Function) (images []string) {
	for _, step := range f.Order {
		if step.Task.Image != "" {
			images = append(images, step.Task.Image)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// Limits says what a step may use.
func Limits(f *flow.Function, step flow.Step) string {
	l := step.Task.Limits
	s := fmt.Sprintf("%v, %s of memory, %s of output, ", l.Timeout, text.Size(l.Memory), text.Size(l.MaxOutput))
	if step.Task.Kind == contract.VM {
		s += fmt.Sprintf("%s, %s of disk, ", text.Count(step.Task.CPUs, "CPU"), text.Size(step.Task.Disk))
	}
	switch {
	case step.Store != nil:
		s = fmt.Sprintf("%v, done by Cordon", l.Timeout)
	case len(step.Services) == 0:
		s += "no network"
	default:
		s += text.Count(l.MaxRequests, "request")
	}
	if step.Each != nil {
		s += ", for each of " + step.Each.Text
	}
	if step.When != nil {
		s += ", only when " + step.When.Text
	}
	if Padded(f, step) {
		s += ", padded"
	}
	return s
}

// Waiting says how long a call takes, and why.
func Waiting(f *flow.Function) string {
	timing := engine.Turns.For(f, false)
	longest := timing.Longest(f)
	if lanes := timing.Lanes(f, false); lanes > 0 {
		return fmt.Sprintf("Its steps overlap in %d lanes that take turns, so a call takes as long as its slowest chain of steps, at most %v. "+
			"Unlike --timing padded, that lets a task signal to another lane by a large result, a flood of requests or the turns that it fills, "+
			"and the network link is shared.", lanes, longest)
	}
	padded, wait := Padding(f)
	if padded == 0 {
		return fmt.Sprintf("A call takes at most %v, and never waits.", longest)
	}
	s := fmt.Sprintf("A call takes from %v to %v: it waits out %s, so that a later service cannot time them.", wait, longest, text.Count(padded, "padded step"))
	if f.Parallel {
		return s + fmt.Sprintf(" It cannot take turns, which needs no VM and at most %d steps among those that call or feed a service.", flow.MaxOverlap)
	}
	return s + Hint(f)
}

// Padding returns how many steps of f are padded by default, and how long they take.
func Padding(f *flow.Function) (steps int, wait time.Duration) {
	for _, step := range f.Order {
		if Padded(f, step) {
			steps, wait = steps+1, wait+engine.Slot(step)
		}
	}
	return steps, wait
}

// Padded reports whether a step is padded by default.
func Padded(f *flow.Function, step flow.Step) bool { return engine.Turns.For(f, false).Pads(step) }

// Hint is the sentence for a function that waits only because its contract is not parallel, or "".
func Hint(f *flow.Function) string {
	inLanes := f.Order // all up to the last that may call a service or put
	for len(inLanes) > 0 && !inLanes[len(inLanes)-1].Outward() {
		inLanes = inLanes[:len(inLanes)-1]
	}
	hasVM := slices.ContainsFunc(inLanes, func(s flow.Step) bool { return s.Task.Kind == contract.VM })
	if steps, _ := Padding(f); steps == 0 || f.Parallel || hasVM || len(inLanes) > flow.MaxOverlap {
		return ""
	}
	return " parallel = true in cordon.toml would end the wait."
}
