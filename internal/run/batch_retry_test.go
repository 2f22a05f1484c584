package run

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/value"
)

func TestARetryRepeatsAFailedStepOfARowThatSucceeded(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		w.load(optional())
		_, _, err := w.batch(&Batch{RetryFailed: true}, row(1), row(2))
		w.is(err, fault.ErrInvalid, "nothing to retry")
		down := true
		w.tasks["a"].do = func(_ context.Context, job sandbox.Job) (value.Value, error) {
			if w.equal(w.glob("home/batches/*/ended"), []string{}); down && string(job.Args[0]) == `"2"` {
				return nil, errChose
			}
			return job.Args[0], nil
		}
		_, _, err = w.batch(&Batch{}, row(1), row(2))
		w.must(err)
		w.has(w.said(), "for 7 days", "--retry-failed", "!starting over")
		down = false
		_, out, err := w.batch(&Batch{Resume: true}, row(1), row(2))
		w.equal([]any{out, err, w.count("seal")}, "[{\"ok\":\"1\"}\n{\"ok\":null}\n <nil> 2]")
		_, out, err = w.batch(&Batch{RetryFailed: true}, row(1), row(2))
		w.equal([]any{out, err, w.count("seal"), w.glob("home/batches/*")}, "[{\"ok\":\"1\"}\n{\"ok\":\"2\"}\n <nil> 3 []]")
		w.has(w.said(), "!starting over")
	})
}

func TestARetryDeliversTheFilesOfARowThatChanged(t *testing.T) {
	in(t, func(w *world) {
		step := reads("a", "x", "")
		step.Result = fileType
		w.load(ct.Spec(input, ct.Arg{Path: "a?", Type: ct.Option(fileType)}, step))
		a := w.tasks["a"]
		a.fails(errChose)
		_, _, err := w.batch(&Batch{}, row(1))
		w.must(err)
		junk := filepath.Join(w.stateOf("with files\n", row(1)), "delivered-0.index")
		w.put(filepath.Join(junk, "x"), "")
		_, _, err = w.batch(&Batch{RetryFailed: true}, row(1))
		w.has(err, "directory")
		w.must(os.RemoveAll(junk))
		a.do = func(context.Context, sandbox.Job) (value.Value, error) { return value.Value(a.file("f", "work")), nil }
		_, _, err = w.batch(&Batch{RetryFailed: true}, row(1))
		w.equal([]any{w.contents("out/*"), err}, "[work <nil>]")
	})
}

func TestTheStateOfAFailedBatchExpires(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		w.tasks["a"].fails(errChose)
		for i, days := range []time.Duration{6, 8} {
			_, _, _ = w.batch(&Batch{}, row(i))
			then := time.Now().Add(-days * 24 * time.Hour)
			w.must(os.Chtimes(filepath.Join(w.stateOf("", row(i)), "ended"), then, then))
		}
		_, _, err := w.batch(&Batch{RetryFailed: true}, row(1))
		w.is(err, fault.ErrInvalid, "nothing to retry")
		w.equal(w.glob("home/batches/*"), []string{w.stateOf("", row(0))})
	})
}

func TestStartingOverIsAskedFirst(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		_, _, _ = w.batch(&Batch{Output: brokenPipe}, row(1))
		for runs, answer := range []bool{false, true} {
			_, _, err := w.batch(&Batch{StartOver: func(context.Context, string) bool {
				w.equal([]any{w.count("seal"), strings.Count(w.said(), "sends every row again")}, []any{1, runs + 1})
				return answer
			}}, row(1))
			w.equal([]any{err == nil, w.count("seal"), len(w.glob("home/batches/*"))}, []any{answer, runs + 1, 1 - runs})
		}
	})
}

func TestABatchKeepsColumns(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		_, out, err := w.batch(&Batch{Keep: []string{"id"}, Format: "csv", Encoding: "latin1"}, "id,x,y", "007,\xe9,", "", "008")
		w.is(err, errRowsFailed, "the first is rows:4: the row has 1 cell")
		w.has(out, "\ufeffid,result,error\r\n007,é,\r\n008,,\"rows:4: ")
		w.equal(w.glob("home/batches/*"), []string{}) // no step failed
		b := rowsOf(xy)
		b.Format = "xlsx"
		w.is(w.turnedAway(b, "csv or jsonl"), fault.ErrInvalid)
	})
}
