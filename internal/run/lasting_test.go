package run

import (
	"context"
	"os"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm"
)

func (w *world) lasting(work string) *Lasting {
	w.request.Out = ""
	w.loadCommand(policy.Offline)
	w.must(os.MkdirAll(w.path("home/sandboxes/a"), 0o700))
	return &Lasting{Command: *command(&Command{Work: work, Dir: "/work"}), Folder: lasting.Folder{Name: "a", Dir: w.path("home/sandboxes/a")}}
}

func TestOnlyASandboxsFirstStartCopiesItsWork(t *testing.T) {
	in(t, func(w *world) {
		l := w.lasting(w.workFolder())
		w.put(w.path("home/sandboxes/a/work/copy/left"), "by a killed start")
		_, err := w.execute(l)
		job := w.jobs[0]
		w.equal([]any{err, w.contents("home/sandboxes/a/work/copy/*"), len(w.glob("home/sandboxes/a/work/stage.json"))}, "[<nil> old 1]")
		w.equal([]any{job.Work == files.Made(l.copy()), job.Lasting.Dir == l.Folder.Dir, job.Salvage, job.Filter.Times, job.Linger}, "[true true false true 1m0s]")

		w.put(w.path("work/old"), "newer")
		l.Machine.Input = digest.Of(nil)
		_, err = w.execute(l)
		w.equal([]any{err, w.contents("home/sandboxes/a/work/copy/*")}, "[<nil> old]")

		w.is(w.turnedAway(w.lasting(w.path("absent"))), os.ErrNotExist)
		l = w.lasting(w.workFolder())
		l.Folder.Dir = w.put(w.path("file"), "")
		w.has(w.turnedAway(l), "not a directory", "!mkdir")

		_, err = w.execute(w.lasting(""))
		w.equal([]any{err, w.jobs[2].Work}, "[<nil> ]")
	})
}

func TestALiveSandboxFollowsItsPlan(t *testing.T) {
	in(t, func(w *world) {
		allowing := func(url string, secrets ...string) plan.Plan {
			service, err := policy.ParseService(url)
			w.must(err)
			w.loadCommand(policy.Offline)
			w.Plan.Steps[0].Rules = []egress.Rule{{Service: service, Secrets: secrets}}
			return w.Plan
		}
		db, ungranted := allowing("tcp://db.example:5432"), allowing("http://other.example", "absent")
		w.request.Requests = 10
		l, live := w.lasting(""), Live{}
		l.Ready = func(l Live) { live = l }
		w.guest = func(ctx context.Context, job vm.Job) (vm.Result, error) {
			job.Lasting.Ready(nil)
			session := live.use.session
			dial := func() string {
				w.events = nil
				_, _ = session.DialTCP(ctx, "db.example", 5432)
				live.Report()
				return w.said()
			}
			w.has(dial(), "db.example")
			w.equal(dial(), "")
			live.Forget()
			w.has(dial(), "db.example")

			w.must(live.Follow(ctx, db))
			w.has(dial(), "db.example", "!denied")
			w.has(live.Follow(ctx, ungranted), "absent")
			w.equal(session.Tunnels("db.example", 5432), true)
			live.CutOff()
			w.equal(session.Tunnels("db.example", 5432), false)
			return vm.Result{Finished: true}, nil
		}
		r, err := w.execute(l)
		w.equal([]any{err, r.Run == live.Run(), r.Services["tcp://db.example:5432"].Requests}, "[<nil> true 1]")
	})
}
