package plan

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/trust"
)

func TestNoPlanBreaksThePolicy(t *testing.T) {
	home := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	breaks := func(rule string, err error) {
		t.Helper()
		if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "rule "+rule) {
			t.Errorf("got %v, want a breach of %s", err, rule)
		}
	}
	setPolicy := func(text string) { must(os.WriteFile(filepath.Join(home, "policy.toml"), []byte(text), 0o600)) }
	// A call of this takes turns, since its lanes never run at once. A batch is padded, since its lanes do and have VMs.
	second := step("b", "y", "two")
	second.Args = append(second.Args, step("", "a", "").Args...)
	spec := inVMs(policy.Networked, function(step("a", "x", "one"), second))
	spec.Parallel, spec.Format = true, contract.LatestFormat
	c, err := contract.New(spec)
	must(err)
	a, err := flow.Analyze(c)
	must(err)
	store := trust.Open(home)
	setPolicy("timing = ['turns']\nroutes = false")
	_, err = store.Endorse(a, nil, trust.Choice{}, time.Now())
	must(err)
	endorsed, err := store.Check(a, nil)
	must(err)

	_, err = New(endorsed, "f", Request{Timing: engine.Open}, large)
	breaks("timing", err)
	_, err = New(endorsed, "f", Request{Network: egress.Config{Proxy: "http://proxy.example"}}, large)
	breaks("routes", err)
	p, err := New(endorsed, "f", Request{}, large)
	must(err)
	_, err = p.Batch(nil)
	breaks("timing", err)
	setPolicy("timing = ['full']")
	breaks("timing", p.Endorsed.Recheck())
}
