package app

import (
	"slices"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
)

// A Bundle is a checked bundle, with all that the caller's side derives from it.
type Bundle struct {
	*flow.Analysis
	content *bundle.Bundle
}

// Open loads the bundle at path.
func Open(path string) (*Bundle, error) {
	b, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	return analyze(b)
}

func analyze(b *bundle.Bundle) (*Bundle, error) {
	analysis, err := flow.Analyze(b.Contract())
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	return &Bundle{analysis, b}, nil
}

// A Report is what inspect --json prints. Its lists are sorted.
type Report struct {
	Name      string                    `json:"name"`
	Identity  digest.Digest             `json:"identity"`
	Shape     digest.Digest             `json:"shape"`
	Endorsed  bool                      `json:"endorsed"`
	Functions map[string]FunctionReport `json:"functions"`
	// PinAdmits is whether it is not yet endorsed, but a pin will endorse it when it is called.
	PinAdmits bool `json:"pin_admits,omitempty"`
}

// A FunctionReport is one function's part of a Report.
type FunctionReport struct {
	Identity digest.Digest       `json:"identity"`
	Shape    digest.Digest       `json:"shape"`
	Padded   []string            `json:"padded"`
	Relays   [][2]string         `json:"relays"`
	Exposure map[string][]string `json:"exposure"`
	Images   []string            `json:"images,omitempty"`
}

// Inspect reports who can learn what from b. It runs nothing and changes nothing.
func (a *App) Inspect(b *Bundle) (Report, error) {
	endorsed, err := a.trust.IsEndorsed(b.Analysis)
	if err != nil {
		return Report{}, err
	}
	r := Report{Name: b.Contract.Name(), Identity: b.Contract.Identity(), Shape: b.Shape, Endorsed: endorsed, Functions: map[string]FunctionReport{}}
	r.PinAdmits = !endorsed && a.trust.Admits(b.Analysis)
	for _, f := range b.Functions {
		fr := FunctionReport{Identity: f.Identity, Shape: f.Shape, Padded: []string{}, Relays: slices.Clone(f.Relays), Exposure: map[string][]string{}}
		for _, step := range f.Order {
			if step.Padded {
				fr.Padded = append(fr.Padded, step.Name)
			}
		}
		slices.Sort(fr.Padded)
		fr.Images = explain.Images(f)
		for _, e := range f.Exposures {
			fr.Exposure[e.URL] = slices.Clone(e.Atoms)
		}
		r.Functions[f.Name] = fr
	}
	return r, nil
}
