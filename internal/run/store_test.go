package run

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/sandbox"
)

const storeFile = "home/stores/test@s.db"

func str(path string) ct.Arg { return ct.Arg{Path: path, Type: ct.String} }

// remembers returns the value of its last step, a get or put.
func remembers(steps ...ct.Step) contract.Spec {
	return ct.Spec(input, ct.Arg{Path: steps[len(steps)-1].Name, Type: ct.Option(ct.String)}, steps...)
}

func put(key, v string) ct.Step { return ct.Put("put", "s", str(key), str(v)) }

// recalls has f get what another function puts.
func recalls(steps ...ct.Step) contract.Spec {
	spec := remembers(ct.Get("get", "s", str("x"), ct.String))
	spec.Functions["g"] = contract.Function{Type: spec.Functions["f"].Type, Returns: "put"}
	ct.Add(&spec, "g", steps...)
	return spec
}

// afterA puts under the key that the task a gives, which is x.
func afterA(services string) contract.Spec {
	return remembers(reads("a", "x", services), put("a", "y"))
}

func (w *world) result(input string) string {
	w.Helper()
	call := Call{Input: []byte(input)}
	_, err := w.execute(&call)
	w.must(err)
	return string(call.Result)
}

func (w *world) intent() (intent string) {
	_, err := w.Host.Journal.Read(func(e journal.Entry) {
		if e.Intent != nil {
			data, _ := json.Marshal(e.Intent.Stores)
			intent = string(data)
		}
	})
	w.must(err)
	return intent
}

func TestAStoreRemembersBetweenCalls(t *testing.T) {
	in(t, func(w *world) {
		w.Log = true
		w.load(afterA("one"))
		w.equal([]string{w.result(xy), w.result(`{"x":"1","y":"3"}`)}, `[null "2"]`)
		r, err := w.call(`{"x":"9","y":"4"}`)
		w.must(err)
		w.equal([]any{r.Steps[0].Put, r.Steps[1].Put, r.Steps[1].Get, len(r.Steps[1].Certificate)}, "[ s  0]")
		w.equal(w.intent(), `[{"store":"s","puts":true,"atoms":["stored:f:x","stored:f:y","stored:f:#called"],"relayed_from":["http://one.example"]}]`)
		time.Sleep(time.Minute)
		w.has(w.said(), "!to finish with a store")
		w.equal(w.glob("home/pseudonym*"), "[]")

		w.must(w.Host.Stores.Clear(w.ctx, "test/s"))
		spec := recalls(put("x", "y"))
		ct.Add(&spec, "f", ct.Put("other", "t", str("x"), str("x")))
		w.load(spec)
		_, err = w.runner.stores[0].Put(w.ctx, []byte(`"1"`), []byte(`"kept"`))
		w.must(err)
		w.equal(w.result(xy), `"kept"`)
		w.has(w.intent(), `"store":"s","puts":false`, `"store":"t","puts":true`)
		r, err = w.call(xy)
		w.must(err)
		w.equal(r.Steps[0].Get+r.Steps[1].Get+"|"+r.Steps[0].Put+r.Steps[1].Put, "s|t")

		data, err := os.ReadFile(w.path(storeFile))
		w.must(err, os.WriteFile(w.path(storeFile), bytes.ReplaceAll(data, []byte(`"kept"`), []byte(`"kept,`)), 0o600))
		_, err = w.call(xy)
		w.is(err, fault.ErrFailed, "damaged value")
	})
}

func TestTheLogHasWhatAPutsTimeCouldReveal(t *testing.T) {
	in(t, func(w *world) {
		w.Log, w.request.Timing = true, engine.Open
		w.load(remembers(reads("a", "y", "one"), put("x", "x")))
		w.result(xy)
		w.has(w.intent(), `"timing_reveals":["y"]`)
	})
}

func TestACallWidensTheRecordThoughItWritesNothing(t *testing.T) {
	in(t, func(w *world) {
		w.load(recalls(put("x", "y")))
		w.result(xy)
		w.load(recalls(put("x", "x")))
		w.is(w.turnedAway(&Call{Input: []byte(xy)}), fault.ErrRefused, "stored:g:y", "cordon store clear test/s")
		w.is(w.turnedAway(rowsOf(xy)), fault.ErrRefused, "stored:g:y")
	})
}

func TestAStepChecksTheRecordAgain(t *testing.T) {
	in(t, func(w *world) {
		w.load(afterA("one"))
		wider := w.runner
		w.load(afterA(""))
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.must((&execution{Runner: wider}).claimStores(w.ctx)) })
		r, err := w.call(xy)
		w.is(err, fault.ErrRefused, "http://one.example", "cordon store clear test/s")
		w.equal(r.Steps[1].Cause, fault.Store)
	})
}

func TestAFullStoreFailsOnlyItsStep(t *testing.T) {
	in(t, func(w *world) {
		spec := ct.Spec(input, ct.Arg{Path: "put.some?", Type: ct.Option(ct.String)}, put("x", "y"), reads("z", "x", ""))
		spec.Stores["s"] = contract.Store{Key: ct.String, Value: ct.String, MaxSize: 10}
		w.load(spec)
		r, err := w.call(xy)
		w.must(err)
		w.equal([]any{r.Steps[0].Cause, r.Steps[1].Outcome}, "[cap ok]")
		w.has(w.said(), "test/s is full")
	})
}

// The clock is real, since a false one stands still while anything waits for a lock.
func TestAStoreThatAnotherProcessHolds(t *testing.T) {
	live(t, func(w *world) {
		spec := remembers(reads("a", "x", "one"), reads("b", "y", "two"), put("a", "a"))
		step := spec.Functions["f"].Steps["put"]
		step.Timeout = 10 * time.Millisecond
		spec.Functions["f"].Steps["put"], spec.Parallel, w.request.Timing = step, true, ""
		for name, task := range spec.Tasks {
			task.Limits.Timeout = time.Minute
			spec.Tasks[name] = task
		}
		w.load(spec)
		lock := flock.New(w.path(storeFile + ".lock"))
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.must(lock.Lock()) })
		r, err := w.call(xy)
		failed, _ := errors.AsType[*fault.StepError](err)
		if w.has(err, `step "put" failed`, "time limit of 10ms"); failed == nil || !failed.Retry || r.Steps[2].FullTurns == 0 {
			t.Errorf("got %+v and %+v", failed, r.Steps)
		}

		w.runner.claimWait = 300 * time.Millisecond
		w.is(w.turnedAway(&Call{Input: []byte(xy)}), context.DeadlineExceeded, "stopped waiting for the store test/s")
		w.has(w.said(), "waiting for another command to finish with a store")

		w.must(lock.Close())
		info, err := w.Host.Stores.Info(w.ctx, "test/s")
		w.equal([]any{info.Entries, err}, "[0 <nil>]")
	})
}

func TestABatchSharesItsStore(t *testing.T) {
	in(t, func(w *world) {
		w.load(remembers(put("y", "y")))
		rows := []string{row(1), row(2), row(3), row(4), row(5), row(6)}
		_, _, err := w.batch(&Batch{Output: brokenPipe}, rows...)
		w.has(err, "--resume")
		_, out, err := w.batch(&Batch{Resume: true}, rows...)
		w.equal([]any{bytes.Count([]byte(out), []byte(`{"ok":null}`)), bytes.Count([]byte(out), []byte(`{"ok":""}`)), err}, "[1 5 <nil>]")

		_, _, _ = w.batch(&Batch{Output: brokenPipe}, row(1))
		w.equal(w.glob("home/batches/*"), []string{w.stateOf("with stores \n", row(1))}) // where the signer would be
	})
}

func TestPseudonymsAreOfTheCallersKey(t *testing.T) {
	in(t, func(w *world) {
		w.Log = true
		spec := function(reads("a", "x|pseudonym", ""))
		w.load(spec)
		first := w.result(xy)
		w.load(spec)
		_, out, err := w.batch(&Batch{}, xy)
		w.equal([]any{out, len(first), err}, []any{`{"ok":` + first + "}\n", 66, nil})
		key := w.runner.pseudonymKey
		w.has(w.contents("home/log/*"), `"function":"f"`, "!"+hex.EncodeToString(key), "!"+base64.StdEncoding.EncodeToString(key))

		_, _, err = w.batch(&Batch{Output: brokenPipe}, xy)
		w.has(err, "--resume")
		w.must(os.Remove(w.path("home/pseudonym-key.json")))
		w.load(spec)
		_, _, err = w.batch(&Batch{Resume: true}, xy)
		w.has(err, "nothing to resume")
		w.has(w.result(xy), "!"+first)

		w.put(w.path("home/pseudonym-key.json"), "{}")
		_, err = New(w.Config, noBlob)
		w.has(err, "pseudonym key is damaged")
		w.put(w.path("home/log"), "")
		_, err = New(w.Config, noBlob)
		w.has(err, "cannot write to the state folder")
	})
}
