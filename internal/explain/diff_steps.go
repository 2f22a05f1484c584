package explain

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

// steps compares the limits and code of two functions whose identities differ.
func (d *differ) steps(before, after *flow.Function) {
	if was, now := engine.Longest(before), engine.Longest(after); was != now {
		d.add(Change{Topic: topicLimits}, "a call may now take %v, not %v", now, was)
	}
	if after.Parallel && !before.Parallel {
		d.add(Change{Topic: topicLimits, Widens: true}, "its steps now overlap, and take turns in place of padding")
	} else if before.Parallel && !after.Parallel {
		d.add(Change{Topic: topicLimits}, "its steps no longer overlap")
	}
	code := Change{Topic: topicCode}
	pairs(before.Order, after.Order, func(s flow.Step) string { return s.Name }, func(name string, was, now flow.Step) {
		switch {
		case now.Node == nil:
			d.add(code, "step %s is gone", name)
		case was.Node == nil:
			d.add(code, "step %s is new: %s, %s", name, Kind(now), Limits(after, now))
		default:
			old := traits(was)
			for i, t := range traits(now) {
				if t.value != old[i].value {
					d.add(Change{Topic: t.topic}, "step %s: %s is now %s, not %s", name, t.name, cmp.Or(t.value, "none"), cmp.Or(old[i].value, "none"))
				}
			}
			if was.Task.Wasm != now.Task.Wasm || was.Task.Files != now.Task.Files || was.Task.Export != now.Task.Export {
				d.add(code, "step %s runs different code", name)
			}
			if !slices.Equal(wiring(was), wiring(now)) {
				d.add(code, "step %s has different inputs", name)
			}
		}
	})
	if !slices.EqualFunc(before.Returns, after.Returns, func(a, b *contract.Path) bool { return a.Text == b.Text }) {
		d.add(code, "its result comes from elsewhere")
	}
	if len(d.changes) == 0 || d.changes[len(d.changes)-1].Function != d.function {
		if len(after.Accounts) > 0 || after.Pseudonyms {
			d.add(code, "its tasks differ, or what it shares with other calls does")
		} else {
			d.add(code, "its tasks are named, typed or connected differently")
		}
	}
}

// A trait is something about a step that is worth showing before and after.
type trait struct{ topic, name, value string }

func traits(s flow.Step) []trait {
	t := s.Task
	return []trait{
		{topicLimits, "its sandbox", Kind(s)},
		{topicLimits, "its time limit", t.Limits.Timeout.String()},
		{topicLimits, "its memory", ExactSize(t.Limits.Memory)},
		{topicLimits, "its output limit", ExactSize(t.Limits.MaxOutput)},
		{topicLimits, "its request limit", fmt.Sprint(t.Limits.MaxRequests)},
		{topicLimits, "its CPU count", fmt.Sprint(t.CPUs)},
		{topicLimits, "its disk", ExactSize(t.Disk)},
		{topicCode, "its image", t.Image},
		{topicCode, "its command", fmt.Sprintf("%q", t.Command)},
	}
}

// ExactSize writes a size so that two that differ never read alike.
func ExactSize(n int64) string {
	if back, err := text.ParseSize(text.Size(n)); err == nil && back == n {
		return text.Size(n)
	}
	return text.Count(n, "byte")
}

func wiring(s flow.Step) (words []string) {
	operands := append([]contract.Operand{{Path: s.When}, {Path: s.Each}}, s.Args...)
	for _, o := range operands {
		if o.Path != nil {
			words = append(words, o.Path.Text)
		} else {
			words = append(words, "="+string(o.Const))
		}
	}
	return words
}
