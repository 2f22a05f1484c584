package run

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/value"
)

func TestTheZeroPlanRunsNothing(t *testing.T) {
	if r, err := New(Config{}, noBlob); r != nil || !errors.Is(err, fault.ErrRefused) {
		t.Errorf("got %v, %v", r, err)
	}
}

type sweeper struct {
	host.Platform
	swept *bool
}

func (s sweeper) Sweep(*host.Host) error {
	*s.swept = true
	return nil
}

func TestNewChecksTheMachine(t *testing.T) {
	for _, c := range []struct {
		screen, log bool
		file, words string
	}{
		{false, false, "out/held", "<nil>"},
		{true, false, "out/held", "already there"},
		{true, false, "home/releases", "state folder"},
		{false, false, "out", "output folder"},
		{true, true, "home/log/log.jsonl/in-the-way", "state folder"},
	} {
		in(t, func(w *world) {
			swept := false
			w.request.Screen, w.Log, w.Host.Platform = c.screen, c.log, sweeper{swept: &swept}
			w.plan(oneStep())
			w.put(w.path(c.file), "")
			_, err := New(w.Config, noBlob)
			w.has(err, c.words)
			w.equal(swept, true)
		})
	}
}

func TestEveryExecutorStartsBeforeTheFirstStep(t *testing.T) {
	in(t, func(w *world) {
		w.request.Out = ""
		w.load(function(reads("a", "x", ""), reads("b", "a", "")))
		w.tasks["a"].first(func(_ context.Context, job sandbox.Job) { write(job.Log, "one\ntwo") })
		call := &Call{Input: []byte(xy)}
		r, err := w.execute(call)
		w.must(err)
		w.equal(string(call.Result), `"1"`)
		w.equal(w.said(), "[a] one\n[a] two\n")
		w.runner.say.Notice("late")
		w.runner.Close()
		w.has(w.said(), "late")
		slices.Sort(w.trail[:4])
		w.equal(strings.Join(w.trail, ", "), "prepare a, prepare b, reserve a, reserve b, seal a, unseal a, release a, "+
			"seal b, unseal b, release b, close a, close b, close the machines")
		w.equal([]any{r.Outcome, r.ProxyPickedAddresses}, "[ok false]")
		w.equal(r.Steps[1], receipt.Step{Name: "b", Outcome: receipt.OK, Certificate: certificate().Lines()})
		w.equal(w.glob("home/log*"), []string{})
	})
}

func TestScratchSpaceIsMadeBeforeTheFirstStep(t *testing.T) {
	for _, c := range []struct {
		spec contract.Spec
		want bool
	}{{inVMs(policy.Offline, oneStep()), true}, {yields(fileType), true}, {oneStep(), false}} {
		in(t, func(w *world) {
			w.plan(c.spec)
			w.open()
			x := w.runner.begin()
			defer x.close()
			err := x.seal(w.ctx) // there is no cordon-wasm here, which is found out last
			w.equal(err == nil, c.spec.Tasks["a"].Kind == contract.VM)
			w.equal(x.space.Dir() != "", c.want)
		})
	}
}

func TestWhatIsTurnedAwayRunsNoTask(t *testing.T) {
	call := func() Work { return &Call{Input: []byte(xy)} }
	in(t, func(w *world) {
		w.load(function(reads("a", "x", ""), reads("b", "a", "")))
		w.is(w.turnedAway(&Call{Input: []byte("{}")}, "input: "), fault.ErrInvalid)
		whole := w.ctx
		for _, left := range []time.Duration{time.Second, -1} {
			ctx, cancel := context.WithTimeout(whole, left)
			defer cancel()
			w.ctx = ctx
			w.is(w.turnedAway(call(), map[bool]string{true: "too short", false: "deadline passed"}[left > 0]), fault.ErrRefused)
		}
		w.equal(w.trail, []string{})

		w.ctx = whole
		for err, class := range map[error]error{fault.Seal.Errorf("drift"): fault.ErrRefused, fault.Invalid("bad"): fault.ErrRefused, errHost: errHost} {
			w.tasks["b"].reserve = func() error { return err }
			got := w.turnedAway(call(), `step "b": `+err.Error())
			if step, _ := errors.AsType[StepError](got); !errors.Is(got, class) || errors.Is(got, fault.ErrInvalid) || !errors.Is(step.Err, err) {
				w.Errorf("%v: got %v", err, got)
			}
		}
		w.tasks["b"].reserve, w.tasks["b"].prepare = nil, func() error { return errHost }
		w.is(w.turnedAway(call()), errHost)
		w.tasks["b"].prepare = func() error { w.revoke(); return nil }
		w.is(w.turnedAway(call(), "revoked"), fault.ErrRefused)
		prepared := w.count("prepare")
		w.is(w.turnedAway(call(), "revoked"), fault.ErrRefused)
		w.equal(w.count("prepare"), prepared)
	})
	in(t, func(w *world) {
		w.load(function(reads("a", "x", "one")))
		w.Plan.Steps[0].Rules[0].Secrets = []string{"NOT_GRANTED"}
		w.is(w.turnedAway(call(), "NOT_GRANTED"), fault.ErrRefused)
	})
}

func TestOnlyAFewStepsArePreparedAtOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	in(t, func(w *world) {
		w.load(twoServices())
		var began, late atomic.Int64
		start := time.Now()
		for _, task := range w.tasks {
			task.prepare = func() error {
				if began.Add(1); time.Since(start) > 0 {
					late.Add(1)
				}
				time.Sleep(time.Second)
				return nil
			}
		}
		_, err := w.call(xy)
		w.equal([]any{began.Load(), late.Load(), err}, []any{3, 1, nil})
	})
}

func TestTheReceiptSaysWhatBecameOfEachStep(t *testing.T) {
	in(t, func(w *world) {
		w.load(twoServices())
		w.tasks["a"].fails(errChose)
		r, err := w.call(xy)
		w.is(err, fault.ErrFailed, "CHOSEN")
		w.equal([]any{r.Outcome, r.Steps[0].Outcome, r.Steps[0].Cause, r.Steps[0].Padded, r.Steps[1].Outcome, r.Steps[2].Outcome, r.TimingReveals},
			"[failed failed trap true ok skipped map[]]")
		w.has(w.said(), "to hide how long", "!went on", "!overran")

		w.tasks["a"].do, w.tasks["b"].sealErr = nil, fault.Seal.Errorf("drift")
		_, err = w.call(xy)
		w.is(err, fault.ErrRefused, "drift")

		w.tasks["b"].sealErr = nil
		for _, name := range []string{"a", "b"} {
			w.tasks[name].first(func(context.Context, sandbox.Job) { time.Sleep(2 * time.Second) })
		}
		r, _ = w.call(xy)
		w.equal(r.Steps[0].OverrunMS, 750)
		w.has(w.said(), `"a" overran its slot by 750 ms`, `!"b" overran`)
	})
	in(t, func(w *world) {
		var err error
		w.request.Timing = engine.Open
		w.Network, err = egress.New(egress.Config{Proxy: "http://proxy.example", Resolver: nowhere{}, Dialer: nowhere{}})
		w.must(err)
		w.load(twoServices())
		r, err := w.call(xy)
		w.must(err)
		w.equal([]any{r.TimingReveals, r.ProxyPickedAddresses}, "[map[http://two.example:[x]] true]")
	})
	in(t, func(w *world) {
		w.load(optional())
		w.tasks["a"].sealErr = fault.Seal.Errorf("drift")
		_, err := w.call(xy)
		w.must(err)
		w.has(w.said(), "went on without it: drift")
	})
}

func TestASlowStartDoesNotLetATaskOverrunItsSlot(t *testing.T) {
	in(t, func(w *world) {
		w.load(twoServices())
		ran := map[string]time.Duration{}
		for i, name := range []string{"a", "b"} {
			w.Plan.Steps[i].Resident = false
			w.tasks[name].reserve = func() error { time.Sleep(600 * time.Millisecond); return nil }
			w.tasks[name].first(func(ctx context.Context, _ sandbox.Job) {
				began := time.Now()
				<-ctx.Done()
				w.mu.Lock()
				defer w.mu.Unlock()
				ran[name] = time.Since(began)
			})
		}
		r, _ := w.call(xy)
		w.equal([]any{r.Steps[0].OverrunMS, ran}, "[0 map[a:525ms b:1s]]")
		_, _, _ = w.batch(&Batch{}, xy, xy)
		w.equal(ran["a"] > 525*time.Millisecond, true)
	})
}

func get(ctx context.Context, job sandbox.Job, url string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if response, err := job.Egress.RoundTrip(request); err == nil {
		response.Body.Close()
	}
}

func TestDenialsAndFailuresAreShownOnce(t *testing.T) {
	in(t, func(w *world) {
		w.load(function(reads("a", "x", "one")))
		requests := func(ctx context.Context, job sandbox.Job) {
			for _, url := range []string{"http://one.example/", "http://other.example/1", "http://other.example/2"} {
				get(ctx, job, url)
			}
		}
		w.tasks["a"].first(requests)
		r, _, err := w.batch(&Batch{}, xy, xy)
		w.must(err)
		w.equal([]any{r.Denials, r.Services["http://one.example"].Requests}, "[4 2]")
		w.equal([]int{strings.Count(w.said(), "denied"), strings.Count(w.said(), `"a": http://one.example: `)}, "[1 1]")

		w.events = nil
		w.tasks["a"].first(func(ctx context.Context, job sandbox.Job) {
			requests(ctx, job)
			w.cancel()
		})
		_, err = w.call(xy)
		w.is(err, context.Canceled)
		w.has(w.said(), "denied", "!http://one.example")
	})
}

func TestDenialsThatOneServiceWouldAllowAreTheSame(t *testing.T) {
	in(t, func(w *world) {
		s := &step{x: &execution{events: w.hear}}
		s.Node = &contract.Node{Name: "a"}
		for _, c := range []struct {
			reason egress.Reason
			allow  string
			shown  int
		}{{egress.NotListed, "a", 1}, {egress.OutsidePrefix, "b", 1}, {egress.Method, "c", 2}, {egress.NotListed, "", 2}} {
			w.events = nil
			for _, request := range []string{"1", "2", "2"} {
				s.deny(egress.Denial{Reason: c.reason, Request: request, Allow: c.allow})
			}
			w.equal(len(w.events), c.shown)
		}
		w.events = nil
		for i := range 2 * maxShown {
			s.deny(egress.Denial{Request: fmt.Sprint(i)})
		}
		w.equal([]int{len(w.events), strings.Count(w.said(), "more requests were denied")}, []int{maxShown - 6 + 1, 1})
	})
}

func TestWhatCannotBeStoredOutlastsTheRunAndPrune(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		in(t, func(w *world) {
			w.load(yields(fileType))
			a := w.tasks["a"]
			a.do = func(context.Context, sandbox.Job) (value.Value, error) {
				return value.Value(a.file("result", "work")), nil
			}
			_, err := w.call(xy)
			w.must(err)
			w.equal([]any{w.contents("out/*"), w.glob("cache/scratch/*")}, "[work []]")

			w.must(os.RemoveAll(w.Plan.Out))
			if cancelled { // nothing is kept for a caller who gave up while it was delivered
				w.put(filepath.Join(w.Plan.Out, "result"), "earlier")
				x := w.runner.begin()
				defer x.close()
				a.space = x.space
				w.cancel()
				call := &Call{output: value.Value(a.file("result", "work"))}
				w.is(call.deliver(w.ctx, x, w.Plan.Output.Pass(), nil), context.Canceled, "!unsaved")
				return
			}
			_, err = w.call(xy)
			w.must(w.Host.Prune(w.ctx, host.PruneOptions{Cache: true, Changes: true, Batches: true}))
			w.equal(w.contents("cache/scratch/unsaved-*/*/result"), "work")
			w.is(err, os.ErrNotExist, w.glob("cache/scratch/unsaved-*")...)
		})
	}
	in(t, func(w *world) { // with no scratch space, there is nothing to point to
		w.load(ct.Spec(ct.Of(value.Record, "x", fileType), ct.Arg{Path: "x", Type: fileType}))
		w.must(os.RemoveAll(w.Plan.Out))
		_, err := w.call(`{"x":` + quote(w.put(w.path("given"), "")) + `}`)
		w.is(err, os.ErrNotExist, "!unsaved")
	})
}

func TestAnInlineResultThatIsTooLargeIsNotKept(t *testing.T) {
	in(t, func(w *world) {
		w.request.Files.Inline = true
		w.load(yields(fileType))
		a := w.tasks["a"]
		a.do = func(context.Context, sandbox.Job) (value.Value, error) {
			made := a.file("result", "")
			return value.Value(made), os.Truncate(w.glob("cache/scratch/*/*/result")[0], 1<<27)
		}
		_, err := w.call(xy)
		w.is(err, fault.ErrFailed, "for one response", "!unsaved")
	})
}
