package run

import (
	"context"
	"net/http"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
)

// rehearsal returns all that a test of spec needs, and may have.
func (w *world) rehearsal(spec contract.Spec, request plan.Request) Config {
	w.plan(spec)
	cfg := w.Config
	h, remove, err := w.Host.Throwaway(nil)
	w.must(err)
	remove() // nothing here has state
	cfg.Host = h
	cfg.Network, err = egress.Canned(nil, func(step string, req *http.Request) (*http.Response, error) {
		w.did("answer " + step + " at " + req.URL.Host)
		return nil, errHost
	})
	w.must(err)
	cfg.Plan, err = plan.New(trust.Rehearsal(w.Plan.Endorsed.Analysis()), "f", request, w.size)
	w.must(err)
	return cfg
}

func TestARehearsalGetsNothingOfTheCallers(t *testing.T) {
	in(t, func(w *world) {
		refused := func(cfg Config, words string) {
			w.Helper()
			_, err := New(cfg, noBlob)
			w.is(err, fault.ErrRefused, words)
		}
		sound := w.rehearsal(oneStep(), plan.Request{})
		_, err := New(sound, noBlob)
		w.must(err)

		state, network, endorsed := sound, sound, sound
		state.Host, network.Network, endorsed.Plan = w.Host, w.Network, w.Plan
		refused(state, "throwaway state")
		refused(endorsed, "throwaway state")
		refused(network, "no network")
		for _, request := range []plan.Request{{Files: files.Filter{Anywhere: true}}, {Files: files.Filter{Root: w.dir}}, {Out: w.dir}} {
			refused(w.rehearsal(oneStep(), request), "your files")
		}
		refused(w.rehearsal(inVMs(0, oneStep()), plan.Request{}), `step "a" needs a VM`)
	})
}

func TestTraceTellsOfEachUse(t *testing.T) {
	in(t, func(w *world) {
		spec := function(reads("a", "x", "one"))
		w.Network = w.rehearsal(spec, plan.Request{}).Network
		var traced []Traced
		w.Trace = func(t Traced) { traced = append(traced, t) }
		w.load(spec)
		w.tasks["a"].do = func(ctx context.Context, job sandbox.Job) (value.Value, error) {
			get(ctx, job, "http://one.example/")
			time.Sleep(time.Millisecond)
			return value.Value(`"r"`), nil
		}
		_, err := w.call(xy)
		w.must(err)
		w.equal(traced, []Traced{{"a", []value.Value{value.Value(`"1"`)}, value.Value(`"r"`), nil, time.Millisecond}})
		w.equal(w.count("answer a at one.example"), 1)
	})
}
