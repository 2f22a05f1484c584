package gitobject

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/filename"
)

// A Mode is the kind of an entry in a tree, as git writes it. The zero value is no entry.
type Mode string

// The modes that a new tree may have.
const (
	Folder    Mode = "40000"
	File      Mode = "100644"
	Program   Mode = "100755"
	Link      Mode = "120000"
	submodule Mode = "160000"
)

type entry struct {
	mode Mode
	id   ID
}

// leads reports whether a path can go on through e.
func (e entry) leads() bool { return e.mode == Folder || e.mode == Link || e.mode == submodule }

type tree struct {
	names   []string
	entries map[string]entry
	// flaw is why git would not write it today. A tree in the user's own history may have one.
	flaw error
	// leading are the names of its folders, links and submodules, by their folded forms.
	leading map[string]string
	// masked are the names that some system takes for another, unless one is a file and neither a link or submodule.
	masked map[string]bool
}

func parseTree(data []byte, idSize int) (tree, error) {
	t := tree{entries: map[string]entry{}, leading: map[string]string{}, masked: map[string]bool{}}
	last := ""
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		mode, name, ok := strings.Cut(string(head), " ")
		if !ok || len(rest) < idSize {
			return t, errDamaged
		}
		e, key := entry{Mode(strings.TrimLeft(mode, "0")), ID(rest[:idSize])}, name
		if e.mode == Folder {
			key += "/"
		}
		if e.leads() {
			t.leading[filename.Fold(name)] = name
		}
		switch _, twice := t.entries[name]; {
		case t.flaw != nil:
		case !slices.Contains([]Mode{Folder, File, Program, Link, submodule}, Mode(mode)):
			t.flaw = fmt.Errorf("%.80q has the mode %.20q", name, mode)
		case name == "" || name == "." || name == ".." || len(name) > maxName || strings.Contains(name, "/"):
			t.flaw = fmt.Errorf("%.80q is not the name of a file", name)
		case twice || key <= last:
			t.flaw = fmt.Errorf("%.80q is repeated or out of order", name)
		}
		t.names, t.entries[name], last, data = append(t.names, name), e, key, rest[idSize:]
	}
	for _, name := range t.names {
		if other, ok := t.leading[filename.Fold(name)]; ok && other != name && (t.entries[name].leads() || t.entries[other].mode != Folder) {
			t.masked[name], t.masked[other] = true, true
		}
	}
	return t, nil
}

// The spellings that git takes for its own files, with Windows's short names.
var (
	modulesName    = regexp.MustCompile(`^(\.gitmodules|(gitmod|gi7eba|gi7eb|gi7e|gi7|gi|g|)~[0-9]+)[. ]*(:|$)`)
	attributesName = regexp.MustCompile(`^(\.gitattributes|(gitatt|gi7d29|gi7d2|gi7d)~[0-9]+)[. ]*(:|$)`)
)

// The limits of git fsck on an attributes file.
const maxAttributes, maxAttributesLine = 100 << 20, 2047

var (
	errSubmodule  = errors.New("a change to a submodule cannot come back")
	errAttributes = errors.New("git would refuse it as an attributes file")
)

// checkSpecial refuses a new or changed entry that git itself would act on, or find fault with.
func checkSpecial(name string, mode Mode, content []byte) error {
	if mode == submodule {
		return errSubmodule
	}
	// Git ends a name at what is not Unicode, when it compares as macOS does.
	if i := strings.IndexAny(name, "\ufffd\ufffe\uffff"); i >= 0 {
		name = name[:i] + `\` + name[i:]
	}
	parts := strings.Split(filename.Fold(name), `\`)
	switch {
	case slices.ContainsFunc(parts, filename.IsGit):
		return errors.New("the name is git's own")
	case slices.ContainsFunc(parts, modulesName.MatchString):
		return errSubmodule
	case !slices.ContainsFunc(parts, attributesName.MatchString):
		return nil
	case mode != File && mode != Program || len(content) > maxAttributes:
		return errAttributes
	}
	for line := range bytes.SplitSeq(content, []byte("\n")) {
		if len(line) > maxAttributesLine {
			return errAttributes
		}
	}
	return nil
}
