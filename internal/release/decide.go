// Package release is the host's gate: it decides which of a run's files may
// leave, and writes them under names of its own.
//
// Every file starts out held. What a gate's VM says of it is checked like any
// other untrusted input, and doubt leaves it where it is.
package release

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
)

// A File is one output of a run, and what became of it.
type File struct {
	Name   string        `json:"name"`   // the host's, in held/ and in a gate's VM
	Origin string        `json:"origin"` // the workload's
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
	// RebuiltFrom is the Name of the original, if quarantine made this file and gave it an Extension.
	RebuiltFrom string   `json:"rebuilt_from,omitempty"`
	Extension   string   `json:"extension,omitempty"`
	Verdict     *Verdict `json:"verdict,omitempty"`
	// Held says why it is not released. Once it is set, nothing clears it.
	Held string `json:"held,omitempty"`
	// Released is its name in released/.
	Released string `json:"released,omitempty"`
}

// A Policy is all that the decision depends on, but for the files and their
// verdicts. The zero Policy holds everything.
type Policy struct {
	Quarantine, Screen bool
	Caps               Caps // of the screen
	Debited            bool // the ledger had room for this screened run
	Confirmed          bool // by the caller, or the tier does not ask
}

// Excludes returns why f is held whatever a screener might say, or "".
func (p Policy) Excludes(f File) string {
	switch {
	case f.Held != "":
		return f.Held
	case !p.Quarantine && !p.Screen:
		return "it passed no gate"
	case p.Quarantine && f.RebuiltFrom == "":
		return "it is an original, and quarantine releases only what it rebuilt"
	case p.Screen && f.Size > p.Caps.Bytes:
		return fmt.Sprintf("it is larger than %s (--max-released-bytes)", text.Size(p.Caps.Bytes))
	}
	return ""
}

// Decide returns the files, each either Held or Released. lines is what the
// screener wrote. Where a cap must choose, it goes by digest.
func Decide(p Policy, files []File, lines []byte) []File {
	files = slices.Clone(files)
	for i, f := range files {
		files[i].Held, files[i].Released, files[i].Verdict = p.Excludes(f), "", nil
	}
	if p.Screen {
		judge(files, lines)
	}
	released := map[digest.Digest]bool{}
	for _, f := range byDigest(files) {
		switch {
		case f.Held != "":
		case !p.Confirmed:
			f.Held = "its release was not confirmed (--yes)"
		case !p.Screen:
			f.Released = f.Digest.Hex() + f.Extension
		case !p.Debited:
			f.Held = fmt.Sprintf("the day's cap of %s was reached (--max-releases-per-day)", text.Count(p.Caps.Runs, "run"))
		case !released[f.Digest] && len(released) >= p.Caps.Files:
			f.Held = fmt.Sprintf("the run's cap of %s was reached (--max-released-files)", text.Count(p.Caps.Files, "file"))
		default:
			f.Released, released[f.Digest] = f.Digest.Hex(), true
		}
	}
	return files
}

func byDigest(files []File) []*File {
	sorted := make([]*File, len(files))
	for i := range files {
		sorted[i] = &files[i]
	}
	slices.SortStableFunc(sorted, func(a, b *File) int { return cmp.Compare(a.Digest, b.Digest) })
	return sorted
}

// judge holds each file that lacks exactly one sound verdict of SAFE.
func judge(files []File, lines []byte) {
	screened := map[string]*File{}
	for i, f := range files {
		if f.Held == "" {
			screened[f.Name] = &files[i]
		}
	}
	number, doubt := 0, ""
	for line := range bytes.Lines(lines) {
		number++
		v, err := parseVerdict(line)
		switch f := screened[v.Name]; {
		case f == nil: // it could have been meant for any of them
			doubt = cmp.Or(doubt, fmt.Sprintf("OFF_SCHEMA: line %d of the verdicts is not about one of the files", number))
		case err != nil:
			f.Held = fmt.Sprintf("OFF_SCHEMA: line %d of the verdicts: %v", number, err)
		case f.Verdict != nil:
			f.Held = "OFF_SCHEMA: it has more than one verdict"
		default:
			f.Verdict = &v
		}
	}
	for _, f := range screened {
		f.Held = cmp.Or(f.Held, doubt, objection(f))
	}
}

func objection(f *File) string {
	switch v := f.Verdict; {
	case v == nil:
		return "the screener gave no verdict on it"
	case v.SHA256 != f.Digest.Hex():
		return "its verdict is about other bytes"
	case len(v.Flags) > 0:
		return "the screen flagged it: " + strings.Join(v.Flags, ", ")
	case v.ErrorCode != "NONE":
		return "the screen could not judge it: " + v.ErrorCode
	case v.Verdict != "SAFE":
		return "the screen's verdict is " + v.Verdict
	}
	return ""
}
