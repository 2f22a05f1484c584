package run

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
)

// listed returns the log as cordon log --json has it.
func (w *world) listed() (all string) {
	_, err := w.Host.Journal.Events(func(e journal.Event) {
		line, _ := json.Marshal(e)
		all += string(line) + "\n"
	})
	w.must(err)
	return all
}

func (w *world) breakLog() {
	w.must(os.RemoveAll(w.path("home/log/log.jsonl")), os.Mkdir(w.path("home/log/log.jsonl"), 0o700))
}

func TestTheFirstEntryPrecedesTheFirstStep(t *testing.T) {
	for timing, reveals := range map[engine.Timing]string{engine.Padded: "!timing_reveals", engine.Open: `"timing_reveals":["x"]`} {
		in(t, func(w *world) {
			w.Log, w.request.Timing, w.ctx = true, timing, WithRef(w.ctx, "order 7")
			w.Network, _ = egress.New(egress.Config{Routes: []string{"http://one.example=http://127.0.0.1:1"}, Resolver: nowhere{}, Dialer: nowhere{}})
			w.load(function(reads("a", "x", "one"), reads("b", "y", "two"), reads("c", "b", "three")))
			var during string
			w.tasks["a"].first(func(context.Context, sandbox.Job) { during = w.listed() })
			r, err := w.call(xy)
			w.must(err)
			const routed = `"sent_to":[{"url":"http://127.0.0.1:1","route":"http://one.example"}]`
			w.has(during, `"event":"begin","contract":"test"`, r.Run, `"ref":"order 7"`, `"function":"f"`, `"atoms":["x"],`+routed, reveals, "!receipt", `!"time":"0001`)
			w.equal([]int{strings.Count(during, `"relayed_from":["http://two.example"]`), strings.Count(during, "relayed_from")}, "[1 1]")
			w.equal([]any{r.Ref, r.Services["http://one.example"].SentTo, r.Services["http://two.example"].SentTo}, "[order 7 [{http://127.0.0.1:1 http://one.example }] []]")
			w.has(w.listed(), `"event":"run"`, `"intent"`, "!begin")
			w.has(w.said(), "!warning")
		})
	}
}

func TestNothingRunsOffTheRecord(t *testing.T) {
	in(t, func(w *world) {
		w.Log, w.request.Screen = true, true
		w.load(oneStep())
		w.breakLog()
		w.has(w.turnedAway(&Call{Input: []byte(xy)}), "nothing was run")
		w.has(w.said(), "!screened run")
		w.equal(w.glob("out/*"), "[]")
	})
}

func TestThePolicyTurnsTheLogOn(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		w.put(w.path("home/policy.toml"), "log = true")
		_, err := w.call(xy)
		w.must(err)
		w.has(w.listed(), `"event":"run"`, `"intent"`)
	})
}

func TestAReceiptThatCannotBeLogged(t *testing.T) {
	for _, fails := range []bool{false, true} {
		in(t, func(w *world) {
			w.Log = true
			w.load(oneStep())
			var before string
			w.tasks["a"].first(func(context.Context, sandbox.Job) {
				before = w.contents("home/log/log.jsonl")
				if w.breakLog(); fails {
					w.cancel()
				}
			})
			if _, err := w.call(xy); fails {
				w.is(err, fault.ErrFailed, "!not in the log")
				w.has(w.said(), "warning: the run is not in the log")
			} else {
				w.is(err, ErrUnlogged)
			}
			w.must(os.Remove(w.path("home/log/log.jsonl")))
			w.put(w.path("home/log/log.jsonl"), before)
			w.has(w.listed(), `"outcome":"unknown"`)
		})
	}
}

func TestWhatIsTurnedAwayIsNotListed(t *testing.T) {
	in(t, func(w *world) {
		w.Log = true
		w.load(oneStep())
		w.is(w.turnedAway(&Call{Input: []byte("{}")}), fault.ErrInvalid)
		w.equal(w.contents("home/log/log.jsonl"), "")
		w.put(w.stateOf("", row(1))+"/files", "") // so that the batch cannot start
		_, err := w.execute(&Batch{Rows: strings.NewReader(row(1)), Resume: true})
		w.has(err, "directory")
		_, err = w.execute(&revoking{Call{Input: []byte(xy)}, w})
		w.has(err, "revoked")
		w.equal([]any{strings.Count(w.contents("home/log/log.jsonl"), "turned-away"), w.listed()}, "[2 ]")
	})
}

// revoking is a call whose endorsement ends once its input is read.
type revoking struct {
	Call
	w *world
}

func (c *revoking) read(ctx context.Context, x *execution) error {
	c.w.revoke()
	return c.Call.read(ctx, x)
}

func TestAScreenedRunLogsNothingOfItsTask(t *testing.T) {
	in(t, func(w *world) {
		w.Log, w.request.Screen, w.ctx = true, true, WithRef(w.ctx, "mine")
		w.load(oneStep())
		w.tasks["a"].fails(errChose)
		r, err := w.call(xy)
		w.equal([]any{err, r.Ref}, "[<nil> mine]")
		w.has(w.contents("home/log/log.jsonl"), "!CHOSEN", "!failed", "withheld")
		w.has(w.listed(), "intent", "!begin")
	})
}

func TestACommandAndASandboxAreLoggedBeforeTheirVM(t *testing.T) {
	in(t, func(w *world) {
		var during, begun string
		w.Log = true
		w.guest = func(context.Context, vm.Job) (vm.Result, error) {
			during = w.listed()
			return vm.Result{Finished: true}, nil
		}
		_, err := w.execute(w.lasting(""))
		w.must(err)
		w.has(during, `"event":"start"`, `"sandbox":"a"`, "intent")
		w.loadCommand(policy.Offline)
		r, err := w.execute(command(&Command{Begun: func(run string) { begun = run }}))
		w.equal([]any{err, begun}, []any{nil, r.Run})
	})
}

func TestARefIsShortPlainText(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		plain := w.ctx
		for _, ref := range []string{strings.Repeat("a", 257), "a\nb", "\x1b[2J", "\xff", "a\u202eb"} {
			w.ctx = WithRef(plain, ref)
			w.is(w.turnedAway(&Call{Input: []byte(xy)}), fault.ErrInvalid, "the ref")
		}
		w.ctx = WithRef(plain, strings.Repeat("é", 128))
		_, err := w.call(xy)
		w.must(err)
	})
}
