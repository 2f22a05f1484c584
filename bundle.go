package cordon

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/page"
	"example.com/cordon/internal/signer"
)

// A Bundle is a contract and its binaries, checked against each other.
type Bundle struct {
	host      *host.Host
	journal   bool
	content   *bundle.Bundle
	signature *signer.Signature
}

// Open loads and checks the bundle at path, and its signature if path.sig exists. It runs nothing.
func Open(path string, cfg Config) (*Bundle, error) {
	h, err := cfg.host()
	if err != nil {
		return nil, err
	}
	content, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	signature, err := signer.Beside(path, content.Contract.Identity())
	if err != nil {
		return nil, err
	}
	return &Bundle{h, cfg.Journal, content, signature}, nil
}

// A Report says who can learn what. It marshals to the JSON of cordon inspect --json.
type Report struct {
	Name      string                    `json:"name"`
	Identity  string                    `json:"identity"`
	Shape     string                    `json:"shape"`
	Endorsed  bool                      `json:"endorsed"`
	Functions map[string]FunctionReport `json:"functions"`
	// PinAdmits is whether it is not yet endorsed, but a pin will endorse it when it is called.
	PinAdmits bool `json:"pin_admits,omitempty"`
	// Parallel is whether its steps may overlap.
	Parallel bool `json:"parallel,omitempty"`
	// Services has, by URL, the atoms that each service may learn from all functions together.
	Services map[string][]string `json:"services"`
	// Stores has, by name, what the contract keeps between calls.
	Stores map[string]StoreReport `json:"stores,omitempty"`
	// Cautions say in sentences what its views give away.
	Cautions []string `json:"cautions,omitempty"`
	Standing Standing `json:"standing"`
	// Version and Description are the author's words, which nothing verifies. Escape them for display.
	Version     string `json:"version,omitempty"`
	Description string `json:"description,omitempty"`
}

// A StoreReport is one store's part of a Report.
type StoreReport struct {
	// Key and Value are its types, in WIT.
	Key   string `json:"key"`
	Value string `json:"value"`
	// TTLSeconds is how long an entry lasts, or 0 for ever. MaxSize is in bytes.
	TTLSeconds float64 `json:"ttl_seconds,omitempty"`
	MaxSize    int64   `json:"max_size"`
	// Label has the atoms that it may hold, and Sources the URLs of the services whose responses it may hold.
	Label   []string `json:"label"`
	Sources []string `json:"sources"`
}

// A FunctionReport is one function's part of a Report. Its lists are sorted.
type FunctionReport struct {
	Identity string `json:"identity"`
	Shape    string `json:"shape"`
	// Padded names the steps that take their full time, under the default timing.
	Padded []string `json:"padded"`
	// Relays are the pairs of URLs where the first one's response can reach the second.
	Relays [][2]string `json:"relays"`
	// Exposure has, by service URL, the atoms of the input that the service may learn.
	Exposure map[string][]string `json:"exposure"`
	// Images are those that its VM tasks need, by digest. They are not in the bundle.
	Images []string `json:"images,omitempty"`
	// Stores names those that it uses.
	Stores []string `json:"stores,omitempty"`
	// Description is the author's, as in Report.
	Description string `json:"description,omitempty"`
}

// Inspect derives the bundle's Report. It believes nothing that the author says, and only repeats their version and descriptions.
func (b *Bundle) Inspect() (Report, error) {
	a := b.content.Analysis
	endorsed, err := b.host.Trust.IsEndorsed(a)
	if err != nil {
		return Report{}, err
	}
	totals := explain.Totals(a)
	r := Report{
		Name: a.Contract.Name(), Identity: string(a.Contract.Identity()), Shape: string(a.Shape), Parallel: a.Contract.Parallel(),
		Endorsed: endorsed, PinAdmits: !endorsed && b.host.Trust.Admits(a, b.signature), Standing: b.Standing(),
		Functions: map[string]FunctionReport{}, Services: map[string][]string{}, Stores: map[string]StoreReport{},
		Cautions: explain.Cautions(totals), Version: a.Contract.Version(), Description: a.Contract.Description(),
	}
	for _, total := range totals {
		r.Services[total.URL] = total.Atoms
	}
	for _, s := range a.Stores {
		r.Stores[s.Name] = StoreReport{s.Key.String(), s.Value.String(), s.TTL.Seconds(), s.MaxSize, slices.Clone(s.Account.Label), slices.Clone(s.Account.Sources)}
	}
	for _, f := range a.Functions {
		fr := FunctionReport{string(f.Identity), string(f.Shape), []string{}, slices.Clone(f.Relays), map[string][]string{}, explain.Images(f), nil, f.Description}
		for _, s := range f.Accounts {
			fr.Stores = append(fr.Stores, s.Name)
		}
		for _, step := range f.Order {
			if explain.Padded(f, step) {
				fr.Padded = append(fr.Padded, step.Name)
			}
		}
		slices.Sort(fr.Padded)
		for _, e := range f.Exposures {
			fr.Exposure[e.URL] = slices.Clone(e.Atoms)
		}
		r.Functions[f.Name] = fr
	}
	return r, nil
}

// Explain returns the Report in words that are safe to display.
func (b *Bundle) Explain() (string, error) {
	endorsed, err := b.host.Trust.IsEndorsed(b.content.Analysis)
	return explain.Contract(b.content.Analysis, endorsed, b.standingInWords()), err
}

func (b *Bundle) standingInWords() explain.Standing {
	const most = 20
	st := b.Standing()
	if more := len(st.Breaches) - most; more > 0 {
		st.Breaches = append(st.Breaches[:most:most], fmt.Sprintf("and %d more, which inspect --json lists", more))
	}
	return explain.Standing{Signature: st.Signature(), Compliance: st.Compliance(), Breaches: st.Breaches}
}

// WritePage writes the Report as a page for a browser.
func (b *Bundle) WritePage(w io.Writer) error {
	return page.Write(w, b.content.Analysis, b.standingInWords())
}

// CheckRules refuses b if it breaks any of the rules, such as "order.name reaches no service".
// If one cannot be read, or names no field of b, the error is that alone.
func (b *Bundle) CheckRules(rules []string) error {
	var broken []error
	for _, written := range rules {
		rule, err := explain.ParseRule(written)
		if err == nil {
			err = rule.Check(b.content.Analysis)
		}
		if errors.Is(err, fault.ErrInvalid) {
			return err
		}
		broken = append(broken, err)
	}
	return errors.Join(broken...)
}
