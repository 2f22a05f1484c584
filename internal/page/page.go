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
	"strings"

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
// same contract and standing give the same bytes, on any machine and at any time.
func Write(w io.Writer, a *flow.Analysis, standing explain.Standing) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"count": text.Count[int], "inert": text.Escape, "parts": explain.Parts, "service": explain.Service, "fold": fold[string], "foldRows": fold[row],
		"warnings": explain.Warnings, "kind": explain.Kind, "limits": explain.Limits, "waiting": explain.Waiting, "letter": letter, "command": command,
		"keeping": explain.Keeping, "quote": quote,
	}).Parse(markup)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(style))
	v := view{Analysis: a, Standing: standing, Totals: explain.Totals(a), Style: template.CSS(style), Policy: fmt.Sprintf(
		"default-src 'none'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'", base64.StdEncoding.EncodeToString(sum[:]))}
	cells, steps := maxCells, maxDrawnSteps
	for _, f := range a.Functions {
		section := function{Function: f, Columns: slices.Concat(f.Exposures, explain.Later(a, f))}
		var shown []map[string]bool
		reached := map[string]bool{}
		for i, e := range section.Columns {
			shown = append(shown, explain.Shown(f, e))
			for field, whole := range shown[i] {
				reached[field] = reached[field] || whole
			}
		}
		fields := explain.Fields(f)
		if n := len(fields) * (len(shown) + 1); n <= cells && len(shown) > 0 {
			section.Rows, cells = rows(fields, shown), cells-n
		}
		if section.Drawing = draw(f, steps); section.Drawing != nil {
			steps -= section.Drawing.Steps
		}
		for _, whole := range reached {
			if !whole {
				section.InPart++
			}
		}
		section.Stored = slices.ContainsFunc(f.Exposures, func(e flow.Exposure) bool { return len(e.Atoms) > 0 })
		section.Fields, section.Reached = len(fields), len(reached)
		v.Sections = append(v.Sections, section)
	}
	v.Cautions = explain.Cautions(v.Totals)
	return t.Execute(w, v)
}

type view struct {
	*flow.Analysis
	Style    template.CSS
	Policy   string
	Standing explain.Standing
	Totals   []explain.Total
	Cautions []string
	Sections []function
}

type function struct {
	*flow.Function
	Columns                 []flow.Exposure // its own services, then those that it reaches only through a store
	Fields, Reached, InPart int
	Stored                  bool // if none is Reached: whether its services get what other functions stored
	Rows                    []row
	Drawing                 *drawing
}

// A row is one field, and whether each service may get it: "yes", "part" or "no".
type row struct {
	Name    string
	Gets    []string
	Exposed bool
}

// rows returns the table of fields by services, with the exposed fields first.
func rows(fields []explain.Field, shown []map[string]bool) []row {
	var exposed, private []row
	for _, field := range fields {
		r := row{Name: explain.Part(field.Atom)}
		for _, column := range shown {
			gets := "no"
			if whole, some := column[field.Atom]; whole {
				gets = "yes"
			} else if some {
				gets = "part"
			}
			r.Gets, r.Exposed = append(r.Gets, gets), r.Exposed || gets != "no"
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

// quote makes an author's words one inert line.
func quote(words string) string { return text.Escape(strings.Join(strings.Fields(words), " ")) }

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
