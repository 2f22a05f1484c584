package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/value"
)

// This file makes contracts with views and stores, and inputs for them. It has its own
// idea of what each atom is worth, so that it can catch a mistake in package view or flow.

var formType = ct.Of(value.Record, "a", ct.String, "b", ct.String, "n", ct.U8, "tip", ct.Option(ct.String), "rows", ct.List(ct.String))

// A form is a formType: the values of each leaf.
type form map[string][]string

var formLeaves = []string{"a", "b", "n", "tip.some", "rows[]"}

// leaf draws from so few values that different ones often agree on a view.
func (g generator) leaf(name string) []string {
	words := []string{"ada", "adé", "bo", "x@a.io", "y@a.io", "x@b.io"}
	values := make([]string, map[string]int{"a": 1, "b": 1, "n": 1, "tip.some": g.IntN(2), "rows[]": g.IntN(3)}[name])
	for i := range values {
		if values[i] = words[g.IntN(3)] + " " + words[g.IntN(len(words))]; name == "n" {
			values[i] = fmt.Sprint(g.IntN(20))
		}
	}
	return values
}

func (g generator) form() form {
	f := form{}
	for _, name := range formLeaves {
		f[name] = g.leaf(name)
	}
	return f
}

func (f form) value() value.Value {
	tip := "null"
	for _, s := range f["tip.some"] {
		tip = strconv.Quote(s)
	}
	rows := strings.ReplaceAll(fmt.Sprintf("%q", f["rows[]"]), `" "`, `","`)
	return fmt.Appendf(nil, `{"a":%q,"b":%q,"n":%s,"tip":%s,"rows":%s}`, f["a"][0], f["b"][0], f["n"][0], tip, rows)
}

// atom returns what an atom is worth.
func (f form) atom(name string) string {
	field, view, _ := strings.Cut(name, "|")
	if leaf, ok := map[string]string{"tip#case": "tip.some", "rows#length": "rows[]"}[field]; ok {
		return fmt.Sprint(len(f[leaf]))
	}
	kind, argument, _ := strings.Cut(strings.TrimSuffix(view, ")"), "(")
	n, _ := strconv.Atoi(argument)
	values := slices.Clone(f[field])
	for i, s := range values {
		switch runes := []rune(s); kind {
		case "prefix":
			values[i] = string(runes[:n])
		case "suffix":
			values[i] = string(runes[len(runes)-n:])
		case "domain":
			_, values[i], _ = strings.Cut(s, "@")
		case "band":
			number, _ := strconv.Atoi(s)
			values[i] = fmt.Sprint(number / n)
		case "redact":
			words := strings.Fields(s)
			for j, word := range words {
				if strings.Contains(word, "@") {
					words[j] = "EMAIL"
				} else if slices.Contains(strings.Fields(strings.Join(f[argument], " ")), word) {
					words[j] = "WORD"
				}
			}
			values[i] = strings.Join(words, " ")
		}
	}
	return fmt.Sprintf("%q", values)
}

// agreeing returns a form that agrees with f on some atoms, and wanders from it in all else.
func (g generator) agreeing(f form, atoms []string) form {
	for range 60 {
		next, name := maps.Clone(f), formLeaves[g.IntN(len(formLeaves))]
		next[name] = g.leaf(name)
		if !slices.ContainsFunc(atoms, func(atom string) bool { return next.atom(atom) != f.atom(atom) }) {
			f = next
		}
	}
	return f
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) viewed(path string) string {
	return path + oneOf(g, "", "", "", "|prefix(1)", "|prefix(3)", "|suffix(2)", "|suffix(4)", "|domain", "|pseudonym", "|redact", "|redact(b)", "|redact(rows[])")
}

// statefulSteps returns the steps of one function. Its stores, s and t, map strings to strings.
func (g generator) statefulSteps(prefix string) (steps []ct.Step) {
	var texts []string // paths from earlier steps
	conditions := []string{"tip.some"}
	for _, n := range g.Perm(2 + g.IntN(3)) {
		name, each := fmt.Sprint(prefix, n), oneOf(g, "", "", "", "", "rows")
		text := func() ct.Arg {
			switch choice := g.IntN(8); {
			case choice < 4 && len(texts) > 0:
				return arg(oneOf(g, texts...), ct.String)
			case choice == 4:
				return ct.Arg{Path: `"k"`}
			case choice == 5 && each != "":
				return arg(g.viewed("item"), ct.String)
			}
			return arg(g.viewed(oneOf(g, "a", "a", "a", "b", "tip.some")), ct.String)
		}
		s, result := ct.Step{Name: name, Result: ct.String, Services: oneOf(g, "", "x", "y", "z", "x y")}, name+".some"
		switch store := oneOf(g, "s", "s", "t"); g.IntN(3 + len(steps)) { // so that later steps have something stored to read
		case 0:
			s = ct.Get(name, store, text(), ct.String)
		case 1:
			s = ct.Put(name, store, text(), text())
		default:
			s.Args, result = []ct.Arg{text()}, name
			if g.IntN(3) == 0 {
				s.Args = append(s.Args, oneOf(g, text(), arg("n|band(5)", ct.U8), arg("n", ct.U8), arg(g.viewed("rows[]"), ct.List(ct.String))))
			}
		}
		if s.Each = each; g.IntN(5) == 0 {
			s.When = oneOf(g, conditions...)
		}
		if steps, conditions = append(steps, s), append(conditions, name); each == "" {
			texts = append(texts, result)
		}
	}
	return steps
}

// versions returns two versions of a contract of three functions, which differ in one of them.
func (g generator) versions(change func(contract.Spec) contract.Spec) (specs [2]contract.Spec) {
	names := []string{"f", "g", "h"}
	steps := map[string][]ct.Step{}
	for _, name := range names {
		steps[name] = g.statefulSteps(name)
	}
	for i := range specs {
		spec := ct.Spec(formType, ct.Arg{})
		for _, name := range names {
			spec.Functions[name] = contract.Function{Type: value.Func{Params: formType.Fields}}
			ct.Add(&spec, name, steps[name]...)
		}
		name := oneOf(g, names...)
		specs[i], steps[name] = change(spec), g.statefulSteps(name)
	}
	return specs
}

// hurried makes a contract parallel, with time limits that its tasks sometimes pass.
func hurried(spec contract.Spec) contract.Spec {
	for name, task := range spec.Tasks {
		task.Limits.Timeout = 10 * time.Millisecond
		spec.Tasks[name] = task
	}
	return parallel(spec)
}
