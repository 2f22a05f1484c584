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
)

// A Rule says which services one part of the input may reach, in every function that has it.
type Rule struct {
	text string
	part string
	only []policy.Service
}

// ParseRule reads "FIELD reaches no service" or "FIELD reaches only SERVICE, ...".
// A service is a URL, or a host, which stands for https://HOST.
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
	for _, url := range regexp.MustCompile(` ?, ?(and )?| and `).Split(strings.Join(words[3:], " "), -1) {
		if !strings.Contains(url, "://") {
			url = "https://" + url
		}
		service, err := policy.ParseService(url)
		if err != nil {
			return Rule{}, fault.Invalid("the rule %.200q: %w", s, err)
		}
		r.only = append(r.only, service)
	}
	return r, nil
}

// Check refuses a contract that breaks r, with an error for each breach. A rule
// about a field that the contract lacks is invalid: the field may have been renamed.
func (r Rule) Check(a *flow.Analysis) error {
	var known []string
	var breaches []error
	outside := func(atom string) bool { return !beneath(atom, r.part) }
	for _, f := range a.Functions {
		for _, field := range Fields(f) {
			known = append(known, field.Atom)
		}
		for _, e := range f.Exposures {
			if got := slices.DeleteFunc(slices.Clone(e.Atoms), outside); len(got) > 0 && !r.allows(e.Parsed) {
				breaches = append(breaches, fault.Refused("the rule %q is broken: in %s, %s may get %s", r.text, f.Name, e.URL, text.List(Parts(got))))
			}
		}
	}
	if !slices.ContainsFunc(known, func(atom string) bool { return !outside(atom) }) {
		return fault.Invalid("the rule %.200q names no field of %s%s", r.text, a.Contract.Name(), text.Suggest(r.part, known))
	}
	return errors.Join(breaches...)
}

// allows reports whether all of s lies within one of the rule's services.
func (r Rule) allows(s policy.Service) bool {
	return slices.ContainsFunc(r.only, func(o policy.Service) bool {
		return o.Scheme() == s.Scheme() && o.Port() == s.Port() && o.CoversHost(s) && policy.Under(o.Prefix(), s.Prefix())
	})
}
