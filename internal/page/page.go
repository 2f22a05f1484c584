// Package page shows a contract as one HTML file that runs no script and loads nothing.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"

	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
)

// What the tables and drawings of one page may come to. Past that they are left
// out, with a note. What each service may get is always listed in full.
const (
	maxCells      = 50_000
	maxDrawnSteps = 400
)

// Write writes the page of a contract. It says nothing of endorsement, so the
// same contract gives the same bytes, on any machine and at any time.
func Write(w io.Writer, a *flow.Analysis) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"count": text.Count[int], "inert": text.Escape, "parts": explain.Parts, "service": explain.Service, "fold": fold[string], "foldRows": fold[row],
		"warnings": explain.Warnings, "kind": explain.Kind, "limits": explain.Limits, "waiting": explain.Waiting, "letter": letter, "command": command,
	}).Parse(markup)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(style))
	v := view{Analysis: a, Style: template.CSS(style), Policy: fmt.Sprintf(
		"default-src 'none'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'", base64.StdEncoding.EncodeToString(sum[:]))}
	cells, steps := maxCells, maxDrawnSteps
	services := map[string]bool{}
	for _, f := range a.Functions {
		section := function{Function: f}
		fields := explain.Fields(f)
		if n := len(fields) * (len(f.Exposures) + 1); n <= cells && len(f.Exposures) > 0 {
			section.Rows, cells = rows(f, fields), cells-n
		}
		if section.Drawing = draw(f, steps); section.Drawing != nil {
			steps -= section.Drawing.Steps
		}
		reached := map[string]bool{}
		for _, e := range f.Exposures {
			services[e.URL] = true
			for _, atom := range e.Atoms {
				reached[atom] = true
			}
		}
		section.Fields, section.Reached = len(fields), len(reached)
		v.Sections = append(v.Sections, section)
	}
	v.Services = len(services)
	return t.Execute(w, v)
}

type view struct {
	*flow.Analysis
	Style    template.CSS
	Policy   string
	Services int
	Sections []function
}

type function struct {
	*flow.Function
	Fields, Reached int
	Rows            []row
	Drawing         *drawing
}

// A row is one field, and whether each service may get it.
type row struct {
	Name    string
	Gets    []bool
	Exposed bool
}

// rows returns the table of fields by services, with the exposed fields first.
func rows(f *flow.Function, fields []explain.Field) []row {
	var exposed, private []row
	for _, field := range fields {
		r := row{Name: explain.Part(field.Atom)}
		for _, e := range f.Exposures {
			_, gets := slices.BinarySearch(e.Atoms, field.Atom)
			r.Gets, r.Exposed = append(r.Gets, gets), r.Exposed || gets
		}
		if r.Exposed {
			exposed = append(exposed, r)
		} else {
			private = append(private, r)
		}
	}
	return append(exposed, private...)
}

// A folded list shows its head, and keeps the rest a click away.
type folded[T any] struct{ Head, Rest []T }

func fold[T any](list []T) folded[T] {
	const head = 12
	if len(list) <= head+head/2 {
		return folded[T]{Head: list}
	}
	return folded[T]{list[:head], list[head:]}
}

// letter names a service's column as a spreadsheet would: A to Z, then AA.
func letter(i int) string {
	if i < 26 {
		return string(rune('A' + i))
	}
	return letter(i/26-1) + letter(i%26)
}

// command shows the start of a VM's command, which many steps can share.
func command(words []string) string {
	const longest = 200
	var shown []byte
	for _, word := range words {
		if shown = fmt.Appendf(shown, "%+.*q ", longest, word); len(shown) > longest {
			return string(shown[:longest]) + "…"
		}
	}
	return string(shown)
}
