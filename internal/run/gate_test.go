package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/value"
)

// again frees the output folder for another run, and forgets what was said.
func (w *world) again() {
	w.must(os.RemoveAll(w.Plan.Out), os.Mkdir(w.Plan.Out, 0o700))
	w.events, w.jobs, w.hardware = nil, nil, nil
}

func (w *world) origins() (all []string) {
	for _, f := range w.audit().Files {
		all = append(all, f.Origin)
	}
	return all
}

func screened(t *testing.T, spec contract.Spec, test func(w *world)) {
	t.Helper()
	in(t, func(w *world) {
		w.request.Screen, w.request.Gate.Caps.Runs = true, 100
		w.load(spec)
		test(w)
	})
}

func TestTheZeroGateReleasesNothing(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		w.Plan.Output = release.Gate{}
		call := &Call{Input: []byte(xy)}
		r, err := w.execute(call)
		w.must(err)
		w.equal([]any{call.Result, r.Release.Released, w.glob("out/released/*"), w.audit().Files[0].Held}, "[[] [] [] it passed no gate]")
	})
}

func TestTheScreenReleasesWhatPasses(t *testing.T) {
	screened(t, oneStep(), func(w *world) {
		w.Plan.Gate.Caps.Runs = 1
		w.tasks["a"].first(func(_ context.Context, job sandbox.Job) { write(job.Log, "BAD") })
		call := &Call{Input: []byte(xy)}
		r, err := w.execute(call)
		w.must(err)
		w.equal([]any{call.Result, w.contents("out/released/*"), w.origins()}, "[[] \"1\"\n [result.json a.log]]")
		w.equal([]any{r.Outcome, r.Release.Label, len(r.Release.Released), r.Release.Screen.Program, r.Steps[0].Certificate},
			[]any{receipt.Withheld, "default", 1, digest.Of([]byte(gateProgram)), certificate().Lines()})
		w.equal([]any{w.jobs[0].Command, places(w.jobs[0]), w.audit().Notices},
			"[[/in/gate screen] [in/gate in/files in/files/000001 in/files/000002 in/input-1/arguments.json] []]")
		w.has(w.said(), "screened run 1 of 1", "catches accidents", "compares output only", "released 1 file", "!BAD", "!is held", "!will be held")

		w.again()
		_, err = w.call(xy)
		w.must(err)
		w.has(w.said(), "all output will be held", "released 0 files")
		w.again()
		w.put(w.path("home/ledger.json"), "{")
		w.is(w.turnedAway(&Call{Input: []byte(xy)}, "ledger"), fault.ErrRefused)
		w.equal(w.glob("out/*"), []string{})
		w.put(w.path("out/held/taken"), "")
		w.is(w.turnedAway(&Call{Input: []byte(xy)}, "already there"), fault.ErrInvalid)
	})
}

func TestATaskSaysNothingToTheCallerUnderTheScreen(t *testing.T) {
	screened(t, function(reads("a", "x", ""), reads("b", "a", "")), func(w *world) {
		for _, failure := range []error{errChose, errHost, fault.Seal.Errorf("CHOSEN")} {
			w.again()
			w.tasks["a"].do = func(_ context.Context, job sandbox.Job) (value.Value, error) {
				write(job.Log, "BAD and CHOSEN")
				w.tasks["a"].space.Events.Notice("a CHOSEN name")
				w.tasks["a"].space.Filter.Notice("a CHOSEN file")
				return nil, failure
			}
			r, err := w.call(xy)
			w.must(err)
			encoded, _ := r.Encode()
			w.has(w.said()+string(encoded), "!CHOSEN", "!failed", "!skipped", "!trap")
			w.has(w.audit().Error, failure.Error())
			w.equal(w.origins(), "[a.log]")
			w.equal(w.audit().Notices, "[a CHOSEN name a CHOSEN file]")
		}
	})
}

func TestOnlyAFirstStepThatAlwaysRunsMayFailAScreenedCall(t *testing.T) {
	screened(t, oneStep(), func(w *world) {
		for words, sealErr := range map[string]error{"not as planned; see": fault.Seal.Errorf("drift"), "could not be started": errHost, "<nil>": fault.Timeout.Errorf("late")} {
			w.again()
			w.tasks["a"].sealErr = sealErr
			_, err := w.call(xy)
			w.has(err, words)
		}
	})
	in := ct.Of(value.Record, "x", ct.String, "go", ct.Bool, "list", ct.List(ct.String), "v", ct.Of(value.Variant, "yes", ct.String, "no", nil))
	when, each, always := reads("a", "x", ""), reads("a", "item", ""), reads("a", "v.yes?", "")
	when.When, each.Each, always.Args[0].Type = "go", "list", ct.Option(ct.String)
	for i, a := range []ct.Step{always, when, each, reads("a", "v.yes", "")} {
		returns := ct.Arg{Path: "a?", Type: ct.Option(ct.String)}
		if a.Each != "" {
			returns.Type = ct.Option(ct.List(ct.String))
		}
		screened(t, ct.Spec(in, returns, a), func(w *world) {
			r, err := w.call(`{"x":"","go":true,"list":[""],"v":{"yes":""}}`)
			w.must(err)
			w.equal([]any{i, r.Steps[0].Certificate != nil, w.count("seal a")}, []any{i, i == 0, 2})
		})
	}
}

func TestAScreenedCallThatIsRefusedSpendsNoRun(t *testing.T) {
	for _, c := range []struct {
		words    string
		meantime func(w *world)
	}{
		{"too short", func(*world) { time.Sleep(time.Minute - time.Second) }},
		{"cancelled", func(w *world) { w.cancel() }},
		{"revoked", (*world).revoke},
	} {
		screened(t, oneStep(), func(w *world) {
			ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
			defer cancel()
			w.ctx, w.prepareVM = ctx, func() error { c.meantime(w); return nil }
			_ = w.turnedAway(&Call{Input: []byte(xy)}, c.words)
			w.equal([]any{w.glob("home/ledger.json"), w.glob("out/*")}, "[[] []]")
		})
	}
}

func TestTheScreenDoesNotPointToAnAuditThatItCouldNotWrite(t *testing.T) {
	screened(t, oneStep(), func(w *world) {
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.must(os.RemoveAll(w.Plan.Out)) })
		_, err := w.call(xy)
		w.is(err, fs.ErrNotExist, "nor write", "!000001")
		w.has(w.said(), "!released")
	})
}

func TestAGateThatFailsHoldsEverything(t *testing.T) {
	screened(t, oneStep(), func(w *world) {
		w.Plan.Gate.Timeout = time.Second
		after := func(done vm.Result, err error) func(context.Context, vm.Job) (vm.Result, error) {
			return func(ctx context.Context, job vm.Job) (vm.Result, error) {
				_, _ = w.honestGate(ctx, job)
				return done, err
			}
		}
		const unfinished = "the gate did not finish"
		for _, c := range []struct {
			guest              func(context.Context, vm.Job) (vm.Result, error)
			err, held, noticed string
		}{
			{after(vm.Result{Exit: 1}, nil), "<nil>", "the gate failed (exit)", "the gate failed: its command exited"},
			{after(vm.Result{}, fault.Timeout.Errorf("late")), "<nil>", "in 1s (--gate-timeout)", ""},
			{after(vm.Result{}, errHost), "could not finish; see", unfinished, "the host's trouble"},
			{after(vm.Result{}, fault.Seal.Errorf("drift")), "could not finish; see", unfinished, "drift"},
			{w.guest, "<nil>", "wrote no /out/verdicts.jsonl", ""},
			{func(context.Context, vm.Job) (vm.Result, error) {
				w.cancel()
				return vm.Result{}, fault.Cancelled.Errorf("stopped")
			}, "was cancelled", unfinished, "the gate's VM: stopped"},
		} {
			w.again()
			w.gateGuest = c.guest
			_, err := w.call(xy)
			w.has(err, c.err)
			w.has(w.audit().Files[0].Held, c.held)
			w.has(w.audit().Notices, c.noticed)
			w.equal(w.glob("out/released/*"), []string{})
		}
	})
	screened(t, oneStep(), func(w *world) { // there is no room for its VM
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.must(os.RemoveAll(w.tasks["a"].space.Dir())) })
		w.sealVM = func(vm.Job) error { w.Error("a VM was made"); return errHost }
		_, err := w.call(xy)
		w.has(err, "could not finish")
	})
	screened(t, oneStep(), func(w *world) { // its verdicts came, and then the caller gave up
		w.gateGuest = func(ctx context.Context, job vm.Job) (vm.Result, error) {
			w.cancel()
			return w.honestGate(ctx, job)
		}
		_, err := w.call(xy)
		w.is(err, context.Canceled)
		w.equal(w.glob("out/released/*"), []string{})
	})
	in(t, func(w *world) {
		w.request.Quarantine = true
		w.load(oneStep())
		w.sealVM = func(vm.Job) error { return fault.Seal.Errorf("drift") }
		_, err := w.call(xy)
		w.is(err, fault.ErrRefused, "the gate's VM: drift")
		w.again()
		w.sealVM = func(vm.Job) error { return errHost }
		_, err = w.call(xy)
		w.is(err, errHost)
		w.again()
		w.sealVM, w.gateGuest = nil, func(context.Context, vm.Job) (vm.Result, error) { return vm.Result{Exit: 1}, nil }
		_, err = w.call(xy)
		w.must(err)
		w.has(w.audit().Files[0].Held, "the quarantine VM failed")
	})
}

func TestTheGatesProgramIsCheckedBeforeTheFirstStep(t *testing.T) {
	screened(t, oneStep(), func(w *world) {
		refused := func(words string) {
			w.Helper()
			_ = w.turnedAway(&Call{Input: []byte(xy)}, words)
		}
		w.must(os.Remove(w.path("bin/cordon-gate")), os.Mkdir(w.path("bin/cordon-gate"), 0o700))
		refused("is a directory")
		own := w.path("screener")
		w.Plan.Gate.Screener = own
		refused("no such file")
		w.must(os.Mkdir(own, 0o700))
		refused("no such file")
		for _, content := range []string{"echo", "#!/bin/sh\r\n"} {
			w.put(own, content)
			refused("must be a Linux program")
		}
		w.must(os.Truncate(own, plan.GateMemory+1))
		refused("larger than the limit")
		w.prepareVM = func() error { return errHost }
		refused(errHost.Error())

		w.put(own, "#!/bin/sh\n")
		w.prepareVM, w.Plan.Gate.ScreenerImage = nil, w.path("absent.tar")
		refused("cannot import")
		w.Plan.Gate.ScreenerImage = ""
		w.addKit("base.ext4")
		refused("lacks base.ext4")
		w.addKit()
		w.put(w.Host.Scratch(), "")
		refused("scratch")
		w.must(os.Remove(w.Host.Scratch()))

		w.Plan.Gate.Patterns = []string{"a", "b"}
		_, err := w.call(xy)
		w.must(err)
		w.equal([]any{w.jobs[0].Command, places(w.jobs[0]), string(w.jobs[0].Inputs[2].Data)}, "[[/in/gate] [in/gate in/files in/patterns in/files/000001] a\nb\n]")
		w.has(w.said(), "!compares")
	})
	in(t, func(w *world) { // the screen being ready does not excuse quarantine
		w.request.Screen, w.request.Quarantine = true, true
		w.load(oneStep())
		failures := []error{errHost, nil}
		w.prepareVM = func() (err error) { err, failures = failures[0], failures[1:]; return err }
		w.is(w.turnedAway(&Call{Input: []byte(xy)}), errHost)

		w.prepareVM, w.sealVM = nil, func(job vm.Job) error { return map[string]error{"quarantine": errHost}[job.Command[1]] }
		_, err := w.call(xy)
		w.has(err, "could not finish")
		w.again()
		w.sealVM = nil
		_, err = w.call(xy)
		w.must(err)
		w.equal([]any{places(w.jobs[1]), w.contents("out/released/*")}, "[[in/gate in/files in/files/000002 in/input-1/arguments.json] \"1\"\n]")
	})
}

func TestTheScreenIsGivenTheInput(t *testing.T) {
	spec := ct.Spec(ct.Of(value.Record, "f", fileType, "d", dirType, "e", dirType), ct.Arg{Path: "f", Type: fileType})
	screened(t, spec, func(w *world) {
		file, dir := w.put(w.path("given/z.txt"), "fine"), w.path("given")
		_, _, err := disk.PackData(w.ctx, w.Host.Home, "set", w.Plan.Files, files.Given(dir))
		w.must(err)
		w.must(os.Rename(w.Plan.Out, w.path("linked")), os.Symlink("linked", w.Plan.Out))
		given := fmt.Sprintf(`{"f":%s,"d":%s,"e":"data:set"}`, quote(file), quote(dir))
		_, err = w.call(given)
		w.must(err)
		w.equal([]any{places(w.jobs[0])[3:], w.hardware[0].DataDisks, w.origins()}, "[[in/input-1/arguments.json in/input-2 in/input-3/z.txt in/input-4] 1 [out/z.txt]]")
		w.has(w.jobs[0].Filter.Exclude, filepath.Join("linked", "held"))

		w.again()
		w.Plan.Gate.Screener = w.put(w.path("own"), "#!/bin/sh\n")
		_, err = w.call(given)
		w.equal([]any{err, w.hardware[0].DataDisks}, "[<nil> 0]")

		w.again()
		gone := filepath.Dir(w.put(w.path("gone/file"), ""))
		w.Plan.Gate.Screener, w.prepareVM = "", func() error { return os.RemoveAll(gone) }
		_, err = w.call(strings.Replace(given, quote(dir), quote(gone), 1))
		w.has(err, "could not finish")
		w.has(w.audit().Notices, "the input is gone")
	})
}

func TestAFileNamedTwiceIsHeldOnce(t *testing.T) {
	screened(t, yields(ct.List(fileType)), func(w *world) {
		a := w.tasks["a"]
		a.do = func(context.Context, sandbox.Job) (value.Value, error) {
			f := a.file("f", "work")
			return value.Value("[" + f + "," + f + "]"), nil
		}
		_, err := w.call(xy)
		w.must(err)
		w.equal(w.origins(), "[out/0 result.json]")

		w.again()
		a.do = func(context.Context, sandbox.Job) (value.Value, error) {
			return value.Value("[" + quote(string(files.Made(w.path("CHOSEN")))) + "]"), nil
		}
		_, err = w.call(xy)
		w.has(err, "could not finish", "!CHOSEN")
		w.equal([]any{w.origins(), w.jobs}, "[[] []]")
	})
	screened(t, ct.Spec(input, ct.Arg{}), func(w *world) { // with nothing to hold, the screen still runs
		_, err := w.call(xy)
		w.equal([]any{err, w.origins(), len(w.jobs)}, "[<nil> [] 1]")
	})
}

func TestQuarantineReleasesOnlyWhatItRebuilt(t *testing.T) {
	in(t, func(w *world) {
		w.load(inVMs(policy.Untrusted, yields(dirType)))
		var made map[string]string
		w.tasks["a"].do = func(context.Context, sandbox.Job) (value.Value, error) {
			dir, err := w.tasks["a"].space.Folder()
			for name, content := range made {
				if w.put(filepath.Join(dir, name), content); name == "linked" {
					err = errors.Join(err, os.Symlink(name, filepath.Join(dir, "link")))
				}
			}
			return value.Value(quote(string(files.Made(dir)))), err
		}
		run := func(files map[string]string) *receipt.Receipt {
			w.again()
			made = files
			r, err := w.call(xy)
			w.must(err)
			return r
		}
		r := run(map[string]string{"sub/good": "fine\x07", "linked": "BAD"})
		w.equal([]any{w.contents("out/released/*"), r.Outcome, r.Release.Label, w.jobs[0].Command, w.jobs[0].Root.Digest},
			[]any{"fine", receipt.OK, "", "[/in/gate quarantine]", digest.Of([]byte("base.ext4"))})
		w.has(w.said(), `"out/sub/good" is rebuilt as`, `"out/linked" is held: the quarantine VM gave no answer`, `!"out/sub/good" is held`,
			"no gate passes: out/link\n", "!compares", "!screened run", "!unverified")
		w.equal([]any{places(w.jobs[0])[4:], w.glob("home/ledger.json")}, "[[] []]")

		run(nil)
		w.equal(w.jobs, "[]")
		w.has(w.said(), "!links")
		w.addKit("pdf.ext4")
		run(map[string]string{"a": "%PDF-1.7"})
		w.has(w.said(), "no PDF can be rebuilt")
		w.addKit()
		run(map[string]string{"a": "%PDF-1.7"})
		w.equal(w.jobs[0].Root.Digest, digest.Of([]byte("pdf.ext4")))

		w.again()
		w.tasks["a"].fails(errChose)
		_, err := w.call(xy)
		w.is(err, fault.ErrFailed, "CHOSEN")
	})
}

func TestTier3NeedsConfirmation(t *testing.T) {
	in(t, func(w *world) {
		w.load(inVMs(policy.Hostile, oneStep()))
		for _, c := range []struct {
			attempts int
			yes      bool
			words    []string
		}{
			{0, false, []string{"lists no network attempt", "!it made"}},
			{shown, true, []string{"it made 20 network attempts", "[guest] GET", "!the rest are in"}},
			{shown + 1, true, []string{"the rest are in"}},
		} {
			w.again()
			w.tasks["a"].first(func(context.Context, sandbox.Job) {
				w.tasks["a"].space.NoteAttempts(slices.Repeat([]string{"GET"}, c.attempts)...)
			})
			w.runner.Confirm = func(context.Context, string) bool {
				w.has(w.said(), c.words...)
				w.equal(w.allFree(), true)
				return c.yes
			}
			_, err := w.call(xy)
			w.equal([]any{err, w.glob("out/released/*") != nil, strings.Contains(w.said(), "needs your confirmation")}, []any{nil, c.yes, !c.yes})
		}
	})
	screened(t, inVMs(policy.Hostile, oneStep()), func(w *world) {
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.tasks["a"].space.NoteAttempts("CHOSEN") })
		_, err := w.call(xy)
		w.equal([]any{err, w.glob("out/released/*"), w.audit().Attempts}, "[<nil> [] [CHOSEN]]")
		w.has(w.said(), "its network attempts is in", "!CHOSEN")
	})
}

func TestAGateExaminesOnlySoManyFiles(t *testing.T) {
	g := &gate{held: &release.Held{Folder: new(release.Folder)}}
	g.held.Files = make([]release.File, release.MaxExamined+1)
	if got := g.candidates(func(release.File) bool { return true }); len(got) != release.MaxExamined || g.held.Files[len(got)].Held == "" {
		t.Errorf("%d are examined", len(got))
	}
}

func TestALogBehindAGateIsCapped(t *testing.T) {
	const most, mark = 4 << 20, "\n[the rest is dropped]\n"
	var c capped
	write(&c, strings.Repeat("x", most))
	full := len(c.bytes())
	write(&c, "y")
	write(&c, "z")
	if got := c.bytes(); full != most || string(got[most:]) != mark {
		t.Errorf("it had %d bytes, and then %q", full, got[most:])
	}
}

func TestOpenRebuildsOneFile(t *testing.T) {
	in(t, func(w *world) {
		w.request.Quarantine = true
		w.loadOwn(contract.OpenFile())
		open := &Open{File: w.put(w.path("good"), "fine")}
		r, err := w.execute(open)
		w.equal([]any{err, r.Outcome, []string{open.Rebuilt}}, []any{nil, receipt.OK, w.glob("out/released/*")})

		w.again()
		r, err = w.execute(&Open{File: w.put(w.path("bad"), "BAD")})
		w.is(err, fault.ErrFailed, "is held: the quarantine VM gave no answer")
		w.equal(r.Outcome, receipt.Failed)
		w.again()
		_, err = w.execute(&Open{File: w.path("absent")})
		w.is(err, fs.ErrNotExist)

		w.again()
		w.gateGuest = func(ctx context.Context, job vm.Job) (vm.Result, error) {
			w.put(w.path("out/report.json/in-the-way"), "")
			return w.honestGate(ctx, job)
		}
		_, err = w.execute(&Open{File: w.path("good")})
		w.has(err, "report.json")
	})
}
