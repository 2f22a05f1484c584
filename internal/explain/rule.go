package explain

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/view"
)

// A Rule says which services one part of the input may reach, in every function that has it.
type Rule struct {
	text string
	part string
	only []grant
}

// A grant lets a service get the part, or only a view of it.
type grant struct {
	service policy.Service
	view    view.View
}

// ParseRule reads "FIELD reaches no service" or "FIELD reaches only SERVICE, ...".
// A service is a URL, or a host, which stands for https://HOST. "as VIEW" may follow it.
func ParseRule(s string) (Rule, error) {
	words := strings.Fields(s)
	r := Rule{text: strings.Join(words, " ")}
	if len(words) < 4 || words[1] != "reaches" || words[2] != "only" && !slices.Equal(words[2:], []string{"no", "service"}) {
		return Rule{}, fault.Invalid(`%.200q is not a rule: write "FIELD reaches no service" or "FIELD reaches only HOST, HOST"`, s)
	}
	r.part = words[0]
	if words[2] != "only" {
		return r, nil
	}
	// The commas of redact(a, b) part no services, so they are hidden for the split.
	list := regexp.MustCompile(` as redact ?\([^()]*\)`).ReplaceAllStringFunc(strings.Join(words[3:], " "), strings.NewReplacer(",", "\n").Replace)
	for _, written := range regexp.MustCompile(` ?, ?(and )?| and `).Split(list, -1) {
		g, err := parseGrant(strings.ReplaceAll(written, "\n", ","))
		if err != nil {
			return Rule{}, fault.Invalid("the rule %.200q: %w", s, err)
		}
		r.only = append(r.only, g)
	}
	return r, nil
}

func parseGrant(s string) (g grant, err error) {
	url, as, hasView := strings.Cut(s, " as ")
	if !strings.Contains(url, "://") {
		url = "https://" + url
	}
	if g.service, err = policy.ParseService(url); err == nil && hasView {
		g.view, err = view.Parse(as)
	}
	return g, err
}

// Check refuses a contract that breaks r, with an error for each breach. A rule
// about a field that the contract lacks is invalid: the field may have been renamed.
func (r Rule) Check(a *flow.Analysis) error {
	var known []string
	var breaches []error
	undone := compared(a)
	for _, f := range a.Functions {
		for _, field := range Fields(f) {
			known = append(known, field.Atom)
		}
		for _, e := range f.Exposures {
			allowed := func(name string) bool {
				atom := flow.ParseAtom(name)
				shown := func(path string) bool {
					return undone[form{e.Parsed, atom.Field, atom.View}] && !r.allows(e.Parsed, flow.Atom{Field: path})
				}
				return r.allows(e.Parsed, atom) && !slices.ContainsFunc(atom.View.Paths(), shown)
			}
			if got := slices.DeleteFunc(slices.Clone(e.Atoms), allowed); len(got) > 0 {
				breaches = append(breaches, fault.Refused("the rule %q is broken: in %s, %s may get %s", r.text, f.Name, e.URL, text.List(Parts(got))))
			}
		}
	}
	if !slices.ContainsFunc(known, func(atom string) bool { return beneath(atom, r.part) }) {
		return fault.Invalid("the rule %.200q names no field of %s%s", r.text, a.Contract.Name(), text.Suggest(r.part, known))
	}
	return errors.Join(breaches...)
}

// A form is a view of a field that a service may get.
type form struct {
	to    policy.Service
	field string
	view  view.View
}

// compared returns the redactions whose host may also get their text in another form, which shows the words that were replaced.
func compared(a *flow.Analysis) map[form]bool {
	byField, found := map[string]map[form]bool{}, map[form]bool{}
	for _, f := range a.Functions {
		for _, e := range f.Exposures {
			for _, name := range e.Atoms {
				atom := flow.ParseAtom(name)
				if byField[atom.Field] == nil {
					byField[atom.Field] = map[form]bool{}
				}
				byField[atom.Field][form{e.Parsed, atom.Field, atom.View}] = true
			}
		}
	}
	for _, forms := range byField {
		for one := range forms {
			if one.view.Kind != view.Redact {
				continue
			}
			for other := range forms {
				if other.view != one.view && other.to.SharesHost(one.to) {
					found[one] = true
					break
				}
			}
		}
	}
	return found
}

// allows reports whether s may get an atom, be it stored or not. All of s must lie within one of the rule's services.
func (r Rule) allows(s policy.Service, atom flow.Atom) bool {
	return !beneath(atom.Field, r.part) || slices.ContainsFunc(r.only, func(g grant) bool {
		o := g.service
		return (g.view.Whole() || g.view.Covers(atom.View)) &&
			o.Scheme() == s.Scheme() && o.Port() == s.Port() && o.CoversHost(s) && policy.Under(o.Prefix(), s.Prefix())
	})
}
