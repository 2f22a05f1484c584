//go:build full && linux && amd64

// Package faults kills Cordon and its sandboxes, and fills their disks, at each stage of a command.
//
// A stage is a system call of the real program. A first run under ptrace lists them,
// and then the command runs once for each stage and fault, from the same start.
package faults

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/store"
)

// A scenario is a command, and what it is meant to do.
type scenario struct {
	args   []string
	faults []*fault
	// reaches are patterns of stages at which a fault must have struck.
	reaches []string
	// only and skip, if set, are patterns that narrow the stages to those that no cheaper scenario has.
	only, skip string
	// disks are folders to put, in turn, on a real file system with less room than it needs.
	disks []string
	// replaces is a pattern of the files, outside the cache, that it may change or remove.
	replaces string
	// done reports whether all of its effect is there. It fails the test on a state that must never be.
	done func(w world, stdout string) bool
	// again, if set, is what a user does after a fault, in place of the same command.
	again func(world) (stdout string)
}

// scenarios has the slowest first. Each readies its world.
var scenarios = []struct {
	name  string
	setUp func(world) scenario
}{
	{"run --work --out", runWithWork},
	{"call --screen", screenedCall},
	{"run --screen", screenedRun},
	{"first VM", firstVM},
	{"call a VM", vmCall},
	{"batch", batch},
	{"batch --resume", resumedBatch},
	{"call", wasmCall},
	{"first call", firstCall},
	{"apply", apply},
	{"image import", importImage},
	{"release", releaseByHand},
	{"endorse", endorse},
	{"revoke", revoke},
	{"prune", prune},
}

func TestFullFaults(t *testing.T) {
	start := newStart(t)
	var struck atomic.Int64
	t.Cleanup(func() { t.Logf("%d faults in all", struck.Load()) })
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := start.copy(t)
			struck.Add(int64(s.setUp(w).sweep(w)))
		})
	}
}

func matches(pattern, s string) bool {
	return pattern != "" && regexp.MustCompile(pattern).MatchString(s)
}

// sweep tries each fault at each stage, and counts those that struck.
func (s scenario) sweep(w world) int {
	before, restore := w.stored(), w.save()
	if s.done(w, "") {
		w.Fatal("it seems done before it has run")
	}
	rehearsal := w.suffer(s.args, nil, "")
	if !rehearsal.succeeded() || !s.done(w, rehearsal.stdout) {
		w.Fatalf("it does not work even with no fault:\n%s", rehearsal.stderr)
	}
	var struck []string
	recovered, narrowed := map[string]bool{}, false
	trial := func(name string, f *fault, do func(world) *run) *run {
		r, selected := new(run), false
		w.Run(strings.ReplaceAll(name, "/", ":"), func(t *testing.T) {
			w := world{t, w.dir, w.bin}
			selected = true
			restore(w)
			r = do(w)
			t.Logf("status %#x, and Cordon said:\n%s", r.status, r.stderr)
			r.checkExplained(f)
			s.checkAftermath(r, before, recovered)
		})
		narrowed = narrowed || !selected // by -run
		return r
	}
	sample, err := strconv.Atoi(cmp.Or(os.Getenv("CORDON_TEST_SAMPLE"), "1"))
	if err != nil || sample < 1 {
		w.Fatal("CORDON_TEST_SAMPLE must be a whole number above 0")
	}
	// A sample has one stage in so many, and any that the scenario must reach and has not yet.
	sampled := func(n int, stage string) bool {
		return n%sample == 0 || slices.ContainsFunc(s.reaches, func(pattern string) bool {
			return matches(pattern, stage) && !slices.ContainsFunc(struck, regexp.MustCompile(pattern).MatchString)
		})
	}
	stages := 0
	for _, f := range s.faults {
		for _, stage := range rehearsal.stages {
			if !f.stages.MatchString(stage) || matches(f.except, stage) || matches(s.skip, stage) || s.only != "" && !matches(s.only, stage) {
				continue
			}
			// A busy machine can join two writes, or end a sandbox sooner.
			if stages++; sampled(stages, stage) && trial(f.name+" at "+stage, f, func(w world) *run { return w.suffer(s.args, f, stage) }).struck {
				struck = append(struck, stage)
			}
		}
	}
	for _, folder := range s.disks {
		for pages := 0; ; pages++ {
			stage := fmt.Sprintf("%d pages free in %s", pages, folder)
			r := trial(stage, fillDisk, func(w world) *run { return w.squeeze(s.args, folder, pages) })
			if !r.struck || r.succeeded() && pages > 0 {
				break
			} else if r.succeeded() || pages > 50 {
				w.Fatalf("with %s, success is %t", stage, r.succeeded())
			}
			struck = append(struck, stage)
		}
	}
	for _, pattern := range s.reaches {
		if !narrowed && !slices.ContainsFunc(struck, regexp.MustCompile(pattern).MatchString) {
			w.Errorf("no fault struck at %q; the stages are\n%s", pattern, strings.Join(rehearsal.stages, "\n"))
		}
	}
	w.Logf("%d faults", len(struck))
	return len(struck)
}

func (r *run) checkExplained(f *fault) {
	said := r.stderr + r.stdout // a row's error is its output
	if audit := regexp.MustCompile(`see (\S+/audit.json)`).FindStringSubmatch(said); audit != nil {
		said += r.audited(audit[1])
	}
	switch {
	case r.succeeded() || r.struck && f == killCordon:
	case !r.struck:
		r.Error("it failed with no fault")
	case !r.status.Exited() || strings.Contains(r.stderr, "goroutine "):
		r.Error("Cordon crashed")
	case !f.explained.MatchString(said):
		r.Errorf("the error does not say %q", f.explained)
	}
}

// checkAftermath checks all that must hold after any fault. To save time, it
// tries the next command once for each kind of state, which it notes in recovered.
func (s scenario) checkAftermath(r *run, before map[string]string, recovered map[string]bool) {
	w := r.world
	s.checkKept(w, before)
	if done := s.done(w, r.stdout); r.succeeded() && !done {
		w.Error("it reported success, but is not done")
	}
	state := w.outline()
	if recovered[state] {
		return
	}
	recovered[state] = true
	restore := w.save()

	w.cordon("prune")
	w.checkTidy()
	s.checkKept(w, before)
	s.done(w, r.stdout)

	restore(w)
	again := s.again
	if again == nil {
		again = func(w world) string { return w.cordon(s.args...) }
	}
	if !s.done(w, again(w)) {
		w.Error("the next command did not finish the work")
	}
	s.checkKept(w, before)
}

// stored returns all the files that cannot be rebuilt.
func (w world) stored() map[string]string {
	files := map[string]string{}
	for _, dir := range []string{"home", "work", "out", "screened"} {
		for name, content := range w.files(dir) {
			files[dir+"/"+name] = content
		}
	}
	return files
}

// checkKept requires that what was stored before is whole, and that the log has only grown.
func (s scenario) checkKept(w world, before map[string]string) {
	now := w.stored()
	for name, content := range before {
		switch found, there := now[name]; {
		case name == "home/log/head" || matches(s.replaces, name):
		case name == "home/log/log.jsonl" && strings.HasPrefix(found, content):
		case !there || found != content:
			w.Errorf("%s was lost or changed", name)
		}
	}
	w.logged("")
}

// logged counts the events of a kind in the log, whose chain must be sound.
func (w world) logged(event string) (count int) {
	_, err := journal.Open(w.path("home")).Read(func(e journal.Entry) {
		if e.Event == event {
			count++
		}
	})
	w.check(err)
	return count
}

// checkTidy requires that nothing unfinished is left in Cordon's own folders, or in the one that it applied to.
func (w world) checkTidy() {
	leftover := regexp.MustCompile(`^(home|cache|work)/(.*/)?(` + store.TempPrefix + `|run-|incoming-|apply\.)`)
	catalog := w.read("home/images/catalog.json")
	w.walk(w.dir, func(name string, _ fs.DirEntry) error {
		if leftover.MatchString(name) || filepath.Dir(name) == "home/images/blobs" && !strings.Contains(catalog, filepath.Base(name)) {
			w.Errorf("prune left %s", name)
		}
		return nil
	})
}

// outline describes the world by the names of its files, and which of them are empty. One scratch folder is like another.
func (w world) outline() string {
	var lines []string
	beside := regexp.MustCompile(`^(stdout|stderr|cache/scratch/.*/.*)$`)
	w.walk(w.dir, func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err == nil && !beside.MatchString(name) {
			lines = append(lines, fmt.Sprint(varying.ReplaceAllString(name, "*"), info.Size() == 0))
		}
		return err
	})
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
