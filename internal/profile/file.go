package profile

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A File is a profile file as it was read, and where its paths then led.
type File struct {
	Path string // absolute, with no link in it
	// Digest covers the file's path and text, and every line of its review.
	Digest digest.Digest

	source   []byte
	settings Settings
	lines    []line
}

// A line of the review is one value of a key. Its text is safe to display.
type line struct {
	Key  string `json:"key"`
	Text string `json:"text"`
}

// realPath returns where a path that the user typed leads.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return follow(path)
}

// Read reads the file at path, once. check may refuse its settings, and must not act on them.
func Read(path string, check func(Settings) error) (*File, error) {
	path, err := realPath(path)
	if err == nil {
		err = checkRegular(path)
	}
	var source []byte
	if err == nil {
		source, err = text.ReadFile(path, maxFile)
	}
	if err != nil {
		return nil, fault.Invalid("cannot read the profile file: %w", err)
	}
	f, err := interpret(path, source)
	if err != nil {
		return nil, err
	}
	if err := check(f.settings); err != nil {
		return nil, fault.Invalid("%s: %w", path, err)
	}
	return f, nil
}

// interpret makes the settings and the review together, so that neither has what the other lacks.
func interpret(path string, source []byte) (*File, error) {
	written, err := decode(path, source)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, source: source, settings: Settings{}}
	for _, k := range keys {
		resolve := k.resolve
		if resolve == nil {
			resolve = asWritten
		}
		var shown []string
		for _, value := range written[k.name] {
			r, err := resolve(filepath.Dir(path), value)
			if err != nil {
				return nil, fault.Invalid("%s: %s %+.200q: %w", path, k.name, value, err)
			}
			f.settings[k.name], shown = append(f.settings[k.name], r.values...), append(shown, r.String())
		}
		if k.name == CommandKey && shown != nil {
			shown = []string{strings.Join(shown, " ")}
		}
		for _, s := range shown {
			f.lines = append(f.lines, line{k.name, s})
		}
	}
	f.Digest = digest.Of(fmt.Appendf(nil, "cordon profile %d %+q %+q %+q", version, path, source, f.lines))
	return f, nil
}

// quote leaves only ASCII, so that no letter can pass for another, and no run of
// spaces, with which a value could wrap round and pose as a line of its own.
func quote(s string) string { return strings.ReplaceAll(fmt.Sprintf("%+q", s), "  ", ` \x20`) }

func (r resolved) String() string {
	var quoted []string
	for _, value := range r.values {
		quoted = append(quoted, quote(value))
	}
	s := strings.Join(quoted, " and ")
	if r.outside {
		s += ", OUTSIDE the file's folder"
	}
	if r.content != "" {
		s += ", holding " + string(r.content)
	}
	return s
}

// review writes all that the file sets. It marks how that differs from any earlier approval.
func (f *File) review(out io.Writer, before *approval) {
	fmt.Fprintf(out, "The profile file %s sets:\n", quote(f.Path))
	var totals []string
	for _, k := range keys {
		var shown []string
		count := 0
		for _, l := range f.lines {
			if l.Key != k.name {
				continue
			}
			mark := " "
			if count++; before != nil && !slices.Contains(before.Lines, l) {
				mark = "+"
			}
			shown = append(shown, fmt.Sprintf("%s   %s = %s\n", mark, l.Key, l.Text))
		}
		for _, l := range before.lines() {
			if l.Key == k.name && !slices.Contains(f.lines, l) {
				shown = append(shown, fmt.Sprintf("-   %s = %s\n", l.Key, text.Escape(l.Text)))
			}
		}
		if k.grants != "" && shown != nil {
			fmt.Fprintf(out, "  It %s:\n", k.grants)
		}
		if k.grants != "" && count > 0 {
			totals = append(totals, fmt.Sprint(count, " ", k.name))
		}
		fmt.Fprint(out, strings.Join(shown, ""))
	}
	if totals == nil {
		totals = []string{"nothing outside the VM"}
	}
	// Whatever has scrolled out of sight is counted here.
	fmt.Fprintf(out, "In all, it grants: %s.\n", strings.Join(totals, ", "))
	if before != nil && before.Digest != f.Digest {
		fmt.Fprintln(out, "It has changed since you approved it: + marks a new setting, and - one that is gone.")
	}
	fmt.Fprintln(out, "Digest:", f.Digest)
}
