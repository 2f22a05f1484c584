package contract

import (
	"errors"
	"fmt"
	"strings"

	"example.com/cordon/internal/value"
	"example.com/cordon/internal/view"
)

func hasView(path string) bool { return strings.Contains(path, "|") }

// splitView parts a path from its view, if it has one. A "?" may follow either, and stays with the path.
func splitView(source string) (path string, v view.View, err error) {
	path, rest, found := strings.Cut(source, "|")
	if !found {
		return source, v, nil
	}
	path = strings.TrimSpace(path)
	if before, optional := strings.CutSuffix(strings.TrimSpace(rest), "?"); optional {
		path, rest = path+"?", before
	}
	v, err = view.Parse(rest)
	return path, v, err
}

// NormalPath returns the one spelling that a Spec admits of a path with a view,
// such as "tip.some?|band(5)". It leaves a flaw for New to report.
func NormalPath(source string) string {
	if path, v, _ := splitView(source); !v.Whole() {
		return path + "|" + v.String()
	}
	return source
}

// view checks p's view, and returns the type that it gives of p's leaf, which is named walked.
func (s *scope) view(p, each *Path, walked string, leaf *value.Type) (*value.Type, error) {
	switch {
	case NormalPath(p.Text) != p.Text:
		return nil, fmt.Errorf("%.100q is not in normal form, which is %.100q", p.Text, NormalPath(p.Text))
	case p.Root == FromStep || p.Root == FromItem && each.Root == FromStep:
		return nil, fmt.Errorf("a view is of the input, and %s comes from a step, which could have put anything in it: give that step the view", walked)
	case leaf == nil:
		return nil, fmt.Errorf("%s has no value to take a view of", walked)
	}
	result, err := p.View.Result(leaf)
	if err != nil {
		return nil, fmt.Errorf("%w, but %s is %.200s%s", err, walked, leaf, leafHint(walked, leaf))
	}
	for _, source := range p.View.Paths() {
		if strings.HasSuffix(source, "?") {
			return nil, fmt.Errorf("redact needs no ? on %s: a path with no value has no words", source)
		}
		words, err := s.path(source, each)
		switch {
		case err != nil:
			return nil, fmt.Errorf("in redact: %w", err)
		case words.Root != FromInput:
			return nil, fmt.Errorf(`redact takes paths that start at a parameter, such as "people[].name", and %s does not`, source)
		case words.Leaf == nil || words.Leaf.Kind != value.String:
			return nil, fmt.Errorf("redact takes paths of strings, but %s is %.200s%s", source, words.Type, leafHint(source, words.Leaf))
		}
		p.Words = append(p.Words, words)
	}
	place := [3]string{s.fn.Name, "", p.Text}
	if p.Root == FromItem {
		place[1] = each.Text
	}
	if s.views[place] = true; len(s.views) > MaxViews {
		return nil, fmt.Errorf("the contract has more than the limit of %d different views", MaxViews)
	}
	s.fn.Pseudonyms = s.fn.Pseudonyms || p.View.Kind == view.Pseudonym
	return result, nil
}

// leafHint suggests a way on from a part that is no leaf.
func leafHint(path string, t *value.Type) string {
	switch {
	case t == nil:
		return ""
	case t.Kind == value.List:
		path += every
	case t.Kind == value.Option:
		path += ".some"
	case t.Kind == value.Record && len(t.Fields) > 0:
		path += "." + t.Fields[0].Name
	default:
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", path)
}

// plain resolves the path of a when or an each, which can have no view.
func (s *scope) plain(source string) (*Path, error) {
	if hasView(source) {
		return nil, errors.New(`when and each take no view: put it in an argument, as in "item | prefix(3)"`)
	}
	return s.path(source, nil)
}
