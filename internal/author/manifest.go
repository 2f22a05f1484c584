package author

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A manifest reads typed settings from the nodes of cordon.toml. Its first
// error sticks. Each reader takes nil, an absent key, and returns a zero value.
type manifest struct {
	file string
	err  error
	// unnamed is set for a file whose tables have no names to tell.
	unnamed bool
}

func (m *manifest) failAt(line int, err error) {
	if m.err == nil {
		m.err = fault.Invalid("%s:%d: %w", text.Escape(m.file), line, err)
	}
}

// fail records a flaw in n, under the name of its step, task, service, store or function.
func (m *manifest) fail(n *node, format string, args ...any) {
	switch {
	case m.err != nil:
	case m.unnamed:
		m.failAt(n.line, fmt.Errorf(format, args...))
	default:
		m.failAt(n.line, &contract.Error{Key: n.key(), Err: fmt.Errorf(format, args...)})
	}
}

func describe(n *node) string {
	switch n.kind {
	case unstable.String:
		return "a string"
	case unstable.Integer, unstable.Float:
		return "a number"
	case unstable.Bool:
		return n.text
	case unstable.Array:
		return "a list"
	case unstable.Table:
		return "a table"
	default:
		return "a date or time"
	}
}

// is reports whether n is present and of the kind. Another kind is a flaw.
func (m *manifest) is(n *node, kind unstable.Kind, want string) bool {
	if n != nil && n.kind != kind {
		m.fail(n, "%.70q must be %s, not %s", n.name, want, describe(n))
	}
	return n != nil && m.err == nil
}

// entries returns the fields of a table whose keys the author chooses.
func (m *manifest) entries(n *node) []*node {
	if !m.is(n, unstable.Table, "a table") {
		return nil
	}
	return n.order
}

// settings returns the fields of a table that may have only the known keys.
func (m *manifest) settings(n *node, known ...string) map[string]*node {
	for _, field := range m.entries(n) {
		if slices.Contains(known, field.name) {
			continue
		}
		hint := text.Suggest(field.name, known)
		if hint == "" {
			hint = ": the keys here are " + strings.Join(known, ", ")
		}
		m.fail(field, "unknown key %.70q%s", field.name, hint)
		break
	}
	return n.fields
}

// need returns a field that the table must have.
func (m *manifest) need(table *node, name, example string) *node {
	n := table.fields[name]
	if n == nil {
		m.fail(table, "%s is missing: add a line such as %s = %q", name, name, example)
	}
	return n
}

// text refuses an empty string, which a Spec could not tell from an absent one.
func (m *manifest) text(n *node) string {
	if !m.is(n, unstable.String, "a string in quotes") {
		return ""
	}
	if n.text == "" {
		m.fail(n, "%.70q cannot be empty", n.name)
	}
	return n.text
}

// set returns a list of strings, sorted and without repeats.
func (m *manifest) set(n *node) []string {
	if !m.is(n, unstable.Array, `a list, such as ["a", "b"]`) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(m.texts(n))))
}

// texts returns the items of a list, which must be strings.
func (m *manifest) texts(list *node) (texts []string) {
	for _, item := range list.items {
		if item.kind != unstable.String {
			m.fail(item, "%q must hold only strings, not %s", list.name, describe(item))
		}
		texts = append(texts, item.text)
	}
	return texts
}

// path returns the file that n names. Either slash separates folders, on every system.
func (m *manifest) path(n *node) string {
	name := m.text(n)
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		m.fail(n, `the path %.200q has a control character, as \ starts an escape: write it with / or in 'single quotes'`, name)
	}
	name = filepath.FromSlash(strings.ReplaceAll(name, `\`, "/"))
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(m.file), name)
}

func (m *manifest) count(n *node, fallback int64) int64 {
	if !m.is(n, unstable.Integer, "a whole number") {
		return fallback
	}
	count, err := strconv.ParseInt(n.text, 0, 64)
	if err != nil {
		m.fail(n, "%s is too large", n.name)
	}
	return count
}

func (m *manifest) size(n *node, fallback int64) int64 {
	if !m.is(n, unstable.String, `a size in quotes, such as "64MiB"`) {
		return fallback
	}
	size, err := text.ParseSize(n.text)
	if err != nil {
		m.fail(n, "%s: %w", n.name, err)
	}
	return size
}

func (m *manifest) duration(n *node, fallback time.Duration) time.Duration {
	const want = `a time in quotes, such as "500ms", "2s", "1h30m" or "30d"`
	if !m.is(n, unstable.String, want) {
		return fallback
	}
	d, err := parseDuration(strings.ReplaceAll(n.text, " ", ""))
	if err != nil {
		m.fail(n, "%q must be %s, not %.40q", n.name, want, n.text)
	}
	return d
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d`)

// parseDuration is time.ParseDuration, with whole days before the other units.
func parseDuration(s string) (time.Duration, error) {
	if match := leadingDays.FindStringSubmatch(s); match != nil {
		days, _ := strconv.Atoi(match[1])
		s = fmt.Sprint(24*days, "h", s[len(match[0]):])
	}
	return time.ParseDuration(s)
}
