// Package filename decides what the name of a file may mean on a host: which
// names a system cannot hold, and which it may take for others. A name here
// is one part of a path.
package filename

import (
	"regexp"
	"runtime"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A System is an operating system, as runtime.GOOS names it.
type System string

// Host is the system that this program runs on.
const Host = System(runtime.GOOS)

var (
	windowsSigns  = regexp.MustCompile(`[\x00-\x1f<>:"\\|?*]|[. ]$`)
	windowsDevice = regexp.MustCompile(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)`)
	windowsShort  = regexp.MustCompile(`^[^.]{0,6}~[0-9]{1,6}(\.[^.]{1,3})?$`)
)

// Mend returns name, changed if s would refuse it, or take it for a device, a
// stream, a path or the short name of another file.
func (s System) Mend(name string) string {
	if s == "darwin" || s == "windows" {
		name = strings.ToValidUTF8(name, "_")
	}
	if s != "windows" {
		return name
	}
	name = windowsSigns.ReplaceAllString(name, "_")
	if windowsDevice.MatchString(name) {
		name = "_" + name
	}
	if windowsShort.MatchString(name) {
		name = strings.ReplaceAll(name, "~", "_")
	}
	return name
}

// Holds reports whether name needs no mending.
func (s System) Holds(name string) bool { return s.Mend(name) == name }

// Fold returns one form for all the spellings that some filesystem takes for
// one name: those that differ in case, in how accents are composed, or in the
// invisible characters that HFS+ passes over. It may join more than any does.
func Fold(name string) string {
	return norm.NFD.String(cases.Fold().String(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToUpper(r) // as NTFS compares
	}, norm.NFD.String(name))))
}

var git = regexp.MustCompile(`^(\.git|git~[0-9]+)[. ]*(:|$)`)

// IsGit reports whether any system may take name for .git. It does not ask
// which one this is, since any can mount the filesystems of the others.
func IsGit(name string) bool { return git.MatchString(Fold(name)) }
