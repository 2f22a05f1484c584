// Package view defines the views of an input's leaf, such as prefix(3): how they are
// written, what they give, and which reveal no more than others. It does no I/O.
package view

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Kind is the name of a view.
type Kind string

// The kinds.
const (
	Prefix    Kind = "prefix"
	Suffix    Kind = "suffix"
	Domain    Kind = "domain"
	Band      Kind = "band"
	Pseudonym Kind = "pseudonym"
	Redact    Kind = "redact"
)

// Limits on a view's arguments.
const (
	MaxLength = 1_000_000 // of a prefix or suffix
	MaxPaths  = 32        // of a redact
)

// A View is a view in normal form, so equal views are ==. The zero View is the whole field.
type View struct {
	Kind Kind
	arg  string // what is in its brackets
}

var (
	form    = regexp.MustCompile(`^\s*([\w-]+)\s*(?:\(\s*([^()]*?)\s*\)\s*)?$`)
	decimal = regexp.MustCompile(`^\d{1,18}(\.\d{1,18})?$`)
	kinds   = []string{string(Prefix), string(Suffix), string(Domain), string(Band), string(Pseudonym), string(Redact)}
)

// Parse reads what follows the "|" of a path. It does not check the paths of a redact.
func Parse(source string) (View, error) {
	if strings.Contains(source, "|") {
		return View{}, errors.New("views do not chain: use one view")
	}
	match := form.FindStringSubmatch(source)
	if match == nil {
		return View{}, fmt.Errorf(`%.70q is not a view: write one like "prefix(3)" or "domain"`, strings.TrimSpace(source))
	}
	v := View{Kind(match[1]), match[2]}
	switch v.Kind {
	case Prefix, Suffix:
		n := v.length()
		if n < 1 || n > MaxLength {
			return View{}, fmt.Errorf("%s needs a number of characters from 1 to %d, as in %[1]s(3)", v.Kind, MaxLength)
		}
		v.arg = strconv.Itoa(n)
	case Band:
		if !decimal.MatchString(v.arg) || strings.Trim(v.arg, "0.") == "" {
			return View{}, errors.New("band needs a width above 0, with at most 18 digits on each side of the point, as in band(10) or band(0.5)")
		}
		whole, fraction, _ := strings.Cut(v.arg, ".")
		n, _ := strconv.ParseUint(whole, 10, 64)
		v.arg = strings.TrimSuffix(fmt.Sprintf("%d.%s", n, strings.TrimRight(fraction, "0")), ".")
	case Domain, Pseudonym:
		if v.arg != "" {
			return View{}, fmt.Errorf("%s takes no arguments: remove the brackets", v.Kind)
		}
	case Redact:
		paths := v.Paths()
		for i, path := range paths {
			paths[i] = strings.TrimSpace(path)
		}
		if slices.Contains(paths, "") || len(paths) > MaxPaths {
			return View{}, fmt.Errorf("redact takes up to %d paths with commas between them, as in redact(order.name, order.email)", MaxPaths)
		}
		slices.Sort(paths)
		v.arg = strings.Join(slices.Compact(paths), ",")
	default:
		hint := text.Suggest(match[1], kinds)
		if hint == "" {
			hint = ": the views are " + text.List(kinds)
		}
		return View{}, fmt.Errorf("there is no view %.70q%s", v.Kind, hint)
	}
	return v, nil
}

// String returns the normal form, which has no spaces.
func (v View) String() string {
	if v.arg == "" {
		return string(v.Kind)
	}
	return string(v.Kind) + "(" + v.arg + ")"
}

// Whole reports whether v is no view at all, but the field itself.
func (v View) Whole() bool { return v.Kind == "" }

// Paths returns the input paths whose words a redact replaces, sorted.
func (v View) Paths() []string {
	if v.Kind != Redact || v.arg == "" {
		return nil
	}
	return strings.Split(v.arg, ",")
}

func (v View) length() int {
	n, _ := strconv.Atoi(v.arg) // 0, or out of range, unless it is a length
	return n
}

// Result returns the type that v gives of a t, or why it does not apply to one.
func (v View) Result(t *value.Type) (*value.Type, error) {
	want := "a string"
	switch v.Kind {
	case Band:
		if want = "a number"; isInteger(t) && strings.Contains(v.arg, ".") {
			want = "a float, as its width is a fraction"
		} else if isInteger(t) || t.Kind == value.F32 || t.Kind == value.F64 {
			return t, nil
		}
	case Pseudonym:
		if want = "a string or an integer"; isInteger(t) || t.Kind == value.String {
			return &value.Type{Kind: value.String}, nil
		}
	default:
		if t.Kind == value.String {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%.100s needs %s", v, want)
}

func isInteger(t *value.Type) bool {
	return slices.Contains([]value.Kind{value.U8, value.U16, value.U32, value.U64, value.S8, value.S16, value.S32, value.S64}, t.Kind)
}

// Covers reports whether w of a field can be worked out from v of that field alone.
// A pseudonym also needs the key, and a redact the fields of its Paths.
func (v View) Covers(w View) bool {
	switch w.Kind {
	case Prefix, Suffix:
		return v.Whole() || v.Kind == w.Kind && v.length() >= w.length()
	case Domain, Band, Redact:
		return v == w || v.Whole() && w.Paths() == nil
	}
	return v == w
}

// Words says what v gives of a field: "the first 3 characters of order.address.postcode".
func (v View) Words(field string) string {
	characters := v.arg + " characters of "
	if v.arg == "1" {
		characters = "character of "
	}
	switch v.Kind {
	case Prefix:
		return "the first " + characters + field
	case Suffix:
		return "the last " + characters + field
	case Domain:
		return "the domain of " + field
	case Band:
		return field + " rounded down to a multiple of " + v.arg
	case Pseudonym:
		return "a pseudonym of " + field
	case Redact:
		if v.arg == "" {
			return field + " without the emails, phone and card numbers in it"
		}
		return field + " without the emails, phone and card numbers in it, or the words of " + text.List(v.Paths())
	}
	return field
}
