package run

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/sandbox/vm"
)

func (w *world) loadCommand(tier policy.Tier) {
	w.Helper()
	task := contract.Task{Command: []string{"true"}, CPUs: 1, Disk: contract.DefaultDisk, Tier: tier, Limits: contract.DefaultLimits(contract.VM, false)}
	if w.request.Out != "" {
		task.Type.Result = dirType
	}
	own, err := contract.Command(task, nil)
	w.must(err)
	w.loadOwn(own)
}

func command(c *Command) *Command {
	c.Input = []byte("{}")
	return c
}

// guestDoes has the guest write a file to each folder that it has, and a root if that is wanted.
func (w *world) guestDoes(done vm.Result, err error) {
	w.guest = func(_ context.Context, job vm.Job) (vm.Result, error) {
		for _, dir := range []string{job.OutDir, job.WorkOut} {
			if dir != "" {
				w.put(filepath.Join(dir, "made"), "work")
			}
		}
		if job.SaveRoot != nil {
			root := tar.NewWriter(job.SaveRoot)
			w.must(root.WriteHeader(&tar.Header{Name: "file", Mode: 0o644}), root.Close())
		}
		return done, err
	}
}

func (w *world) workFolder() string { return filepath.Dir(w.put(w.path("work/old"), "old")) }

func TestACommandHasTheCallersStreamsAndStatus(t *testing.T) {
	in(t, func(w *world) {
		w.loadCommand(policy.Offline)
		w.guestDoes(vm.Result{Finished: true, Exit: 7}, nil)
		c := command(&Command{Stdin: os.Stdin, StopSignal: "SIGINT"})
		r, err := w.execute(c)
		job := w.jobs[0]
		w.equal([]any{err, c.Exit, r.Outcome, r.Steps[0].Cause, w.contents("out/*"), w.said()}, "[<nil> 7 failed exit work ]")
		w.equal([]any{job.Stdin == os.Stdin, job.Linger, job.StopSignal, job.SaveRoot == nil, job.Work, job.Filter.Times}, "[true 1m0s SIGINT true  true]")

		screen, size := new(bytes.Buffer), new(vm.Terminal)
		w.guestDoes(vm.Result{Finished: true}, nil)
		r, err = w.execute(command(&Command{Terminal: func() (io.ReadWriter, *vm.Terminal, error) { return screen, size, nil }}))
		w.equal([]any{err, r.Outcome, w.jobs[1].Stdout == screen, w.jobs[1].Terminal == size}, "[<nil> ok true true]")
		w.is(w.turnedAway(command(&Command{Terminal: func() (io.ReadWriter, *vm.Terminal, error) { return nil, nil, errHost }})), errHost)

		w.guestDoes(vm.Result{Exit: 7}, errHost)
		_, err = w.execute(command(&Command{}))
		w.is(err, errHost, "!step", "!unsaved")
		w.guest = func(ctx context.Context, _ vm.Job) (vm.Result, error) {
			<-ctx.Done()
			return vm.Result{}, ctx.Err()
		}
		_, err = w.execute(command(&Command{}))
		w.is(err, ErrTimedOut, "after 10m0s")
		time.AfterFunc(time.Second, w.cancel)
		_, err = w.execute(command(&Command{}))
		w.is(err, context.Canceled)
	})
}

func TestACommandsCommitsAreJudged(t *testing.T) {
	in(t, func(w *world) {
		w.request.Out = ""
		w.loadCommand(policy.Offline)
		w.guest = func(_ context.Context, job vm.Job) (vm.Result, error) {
			if job.GitOut != "" {
				w.put(filepath.Join(job.GitOut, "HEAD"), "tip")
			}
			return vm.Result{Finished: true}, nil
		}
		_, err := w.execute(command(&Command{Work: w.workFolder()}))
		w.must(err)
		w.has(w.said(), "commits cannot come back")
	})
}

func TestACommandKeepsItsChangesAndItsRoot(t *testing.T) {
	in(t, func(w *world) {
		w.request.Out = ""
		w.loadCommand(policy.Offline)
		work := w.workFolder()
		_, err := w.execute(command(&Command{Work: work}))
		w.equal([]any{err, w.said(), w.jobs[0].Work != ""}, "[<nil>  true]")

		w.guestDoes(vm.Result{Finished: true, Exit: 1, Deleted: []string{"old"}}, nil)
		_, err = w.execute(command(&Command{Work: work, SaveImage: "kept"}))
		w.must(err)
		w.has(w.said(), "has changed yet", "1 deleted", "kept was not saved", "!saved the image")
		w.guestDoes(vm.Result{Finished: true}, nil)
		_, err = w.execute(command(&Command{SaveImage: "kept"}))
		w.must(err)
		w.has(w.said(), "saved the image kept")

		w.events = nil
		w.guest = func(_ context.Context, job vm.Job) (vm.Result, error) {
			write(job.SaveRoot, strings.Repeat("not a tar", 100))
			return vm.Result{Finished: true}, nil
		}
		_, err = w.execute(command(&Command{SaveImage: "broken"}))
		w.has(err, "cannot import")
		w.has(w.said(), "!saved the image")
	})
}

func TestACommandThatCouldKeepNothingDoesNotRun(t *testing.T) {
	for _, c := range []struct{ image, work, blocked, words string }{
		{"Not A Name", "", "", "not an image's name"},
		{"kept", "", "home/images/blobs", "state folder"},
		{"kept", "", "cache/scratch", "scratch"},
		{"", "absent", "", "absent"},
		{"", "work", "home/changes", "state folder"},
	} {
		in(t, func(w *world) {
			w.loadCommand(policy.Offline)
			w.prepareVM = func() error { w.Error("a VM was prepared"); return nil }
			if w.workFolder(); c.work != "" {
				c.work = w.path(c.work)
			}
			if c.blocked != "" {
				w.put(w.path(c.blocked), "")
			}
			_ = w.turnedAway(command(&Command{SaveImage: c.image, Work: c.work}), c.words)
		})
	}
}

func TestWhatACommandMadeIsRescued(t *testing.T) {
	in(t, func(w *world) {
		w.loadCommand(policy.Offline)
		work := w.workFolder()
		w.guestDoes(vm.Result{Partial: true}, errHost)
		_, err := w.execute(command(&Command{}))
		w.is(err, errHost, "of /out that fitted", "!changed files")
		_, err = w.execute(command(&Command{Work: work}))
		w.is(err, errHost, "changed files that fitted", "!deleted")
		w.guestDoes(vm.Result{Partial: true, Deleted: []string{"old"}}, errHost)
		_, err = w.execute(command(&Command{Work: work}))
		w.is(err, errHost, "it deleted (old) are listed in")
		w.equal([]any{w.contents("cache/scratch/*-deleted"), len(w.glob("cache/scratch/unsaved-*/made"))}, "[old\n 5]")

		c := command(&Command{Work: work})
		w.guest = func(_ context.Context, job vm.Job) (vm.Result, error) {
			for _, lock := range w.glob("home/changes/*") {
				w.must(os.RemoveAll(lock))
			}
			w.put(w.path("home/changes"), "")
			w.put(filepath.Join(job.WorkOut, "made"), "work")
			w.must(os.RemoveAll(w.Plan.Out))
			return vm.Result{Finished: true, Deleted: []string{"old"}}, nil
		}
		_, err = w.execute(c)
		w.has(err, "cannot keep the changes", "the new and changed files are in", "are listed in", "the files are in")

		x := w.runner.begin()
		defer x.close()
		w.put(filepath.Join(x.unsaved("-deleted"), "in-the-way"), "")
		w.is(c.rescueDeleted(x, errHost), errHost, "; it deleted old")
	})
}

func TestAScreenedCommandHasNoStream(t *testing.T) {
	in(t, func(w *world) {
		w.request.Screen, w.request.Gate.Caps.Runs = true, 100
		w.loadCommand(policy.Offline)
		var caller bytes.Buffer
		w.guest = func(_ context.Context, job vm.Job) (vm.Result, error) {
			write(job.Stdout, "BAD and CHOSEN")
			job.Notice("CHOSEN")
			w.put(filepath.Join(job.OutDir, "made"), "work")
			return vm.Result{Finished: true, Exit: 7}, nil
		}
		c := command(&Command{Stdin: strings.NewReader("input"), Stdout: &caller, Stderr: &caller})
		r, err := w.execute(c)
		w.equal([]any{err, c.Exit, r.Outcome, caller.Len(), w.contents("out/released/*")}, []any{nil, 0, receipt.Withheld, 0, "work"})
		w.equal([]any{w.hardware[0].Stream, w.hardware[0].Screened, w.jobs[0].Stdin, w.jobs[0].Linger}, "[false true <nil> 0s]")
		w.equal([]any{*w.audit().ExitStatus, w.audit().Error, w.origins(), places(w.jobs[1])[4:]}, "[7  [out/made stdout] []]")
		w.has(w.said(), "stdin is not read", "!CHOSEN")
		_, err = c.gated[0].Stat()
		w.is(err, os.ErrClosed)

		empty, err := os.Open(w.put(w.path("empty"), ""))
		w.must(err)
		defer empty.Close()
		pipe, other, err := os.Pipe()
		w.must(err, other.Close())
		defer pipe.Close()
		w.guestDoes(vm.Result{}, errChose)
		for _, stdin := range []io.Reader{nil, empty, pipe} {
			w.again()
			_, err = w.execute(command(&Command{Stdin: stdin}))
			w.equal([]any{err, strings.Contains(w.said(), "stdin"), w.audit().ExitStatus, w.origins()}, []any{nil, stdin == pipe, nil, "[]"})
		}

		w.again()
		terminal := func() (io.ReadWriter, *vm.Terminal, error) { return &caller, nil, nil }
		for _, c := range []*Command{{Terminal: terminal}, {Work: w.dir}, {SaveImage: "kept"}} {
			w.is(w.turnedAway(command(c), "behind the screen"), fault.ErrInvalid)
		}
		w.sealVM = func(vm.Job) error { return errHost }
		_, err = w.execute(command(&Command{}))
		w.equal([]any{errors.Is(err, errHost), w.glob("out/*")}, "[true []]")
	})
}

func TestACommandInQuarantineHasItsStatus(t *testing.T) {
	in(t, func(w *world) {
		w.loadCommand(policy.Untrusted)
		w.guestDoes(vm.Result{Finished: true, Exit: 7}, nil)
		c := command(&Command{})
		_, err := w.execute(c)
		w.equal([]any{err, c.Exit, w.contents("out/released/*")}, "[<nil> 7 work]")
	})
}

func TestAWorkFolderIsMarkedWhileItsCommandRuns(t *testing.T) {
	in(t, func(w *world) {
		w.loadCommand(policy.Offline)
		var during []string
		w.guest = func(context.Context, vm.Job) (vm.Result, error) {
			during = w.glob("home/changes/2*.lock")
			return vm.Result{}, errHost
		}
		w.put(w.path("home/changes/apply.moving"), "{")
		_, err := w.execute(command(&Command{Work: w.workFolder()}))
		w.is(err, errHost)
		w.equal([]any{len(during), w.glob("home/changes/2*.lock")}, "[1 []]")
		w.has(w.said(), "warning: ", "apply.moving")

		x := w.runner.begin()
		defer x.close()
		x.id = "not/a run"
		w.equal(command(&Command{Work: w.workFolder()}).read(w.ctx, x) != nil, true)
	})
}
