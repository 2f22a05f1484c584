//go:build full && linux && amd64

package faults

import (
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/cordon/internal/release"
)

// The scenarios with virtual machines.

var onVMs = []*fault{killCordon, killSandbox, fillDisk}

func vmCall(world) scenario {
	return scenario{
		args: callVM, faults: []*fault{killCordon, killSandbox},
		reaches: []string{`tell qmp_capabilities`, `measure`, `tell cont`},
		only:    `^(tell|measure|end) `,
		skip:    `tell (pipe|socket) #[3-9]`,
		done:    func(_ world, stdout string) bool { return stdout == "42\n" },
	}
}

// firstVM boots a machine to save as the template.
func firstVM(w world) scenario {
	w.check(os.RemoveAll(w.path("cache/templates")))
	s := vmCall(w)
	s.faults, s.reaches = onVMs, []string{`tell query-blockstats`, `write cache/templates/`}
	s.only = `(tell query-blockstats|write cache/templates/.*) #1`
	return s
}

func runWithWork(w world) scenario {
	w.writeWork()
	earlier := w.cordon("changes", "--list")
	return scenario{
		args:     []string{"run", "--work", "work", "--out", "out", "--", "sh", "-c", editWork + "; echo HELLO > /out/a; echo said"},
		faults:   onVMs,
		reaches:  []string{`tell cont`, `write stdout`, `rename home/changes/\*.zip`, `rename home/changes/\*.json`, `write out/`},
		skip:     `home/log/|tell (pipe|qmp|getfd|migrate|query|qom|socket #[3-9])|remove cache/|work/(gone|same)|sync |scratch(/all.lock|/\*.lock)? `,
		replaces: `^home/changes/[^/]*\.json$`,
		done: func(w world, stdout string) bool {
			kept := false
			for line := range strings.Lines(w.cordon("changes", "--list")) { // which reads them all
				if id := strings.Fields(line)[0]; id != "RUN" && !strings.Contains(earlier, id) {
					kept = true
					if stat := strings.Fields(w.cordon("changes", "--stat", id)); strings.Join(stat, " ") != "M changed D gone A new/added" {
						w.Errorf("the changes are %q", stat)
					}
				}
			}
			delivered := w.delivered("out", "HELLO\n") > 1
			if matches(`cannot (keep the changes|deliver)`, w.read("stderr")) {
				rescued := slices.Collect(maps.Values(w.files("cache/scratch")))
				if !kept && (!slices.Contains(rescued, "three\n") || !matches(`deleted \(?gone`, w.read("stderr"))) || !delivered && !slices.Contains(rescued, "HELLO\n") {
					w.Error("what could not be stored is lost")
				}
			}
			return delivered && kept && stdout == "said\n"
		},
	}
}

// audited returns what an audit says went wrong.
func (w world) audited(path string) string {
	var audit release.Audit
	w.decode(w.read(path), &audit)
	said := append([]string{audit.Error}, audit.Notices...)
	for _, f := range audit.Files {
		said = append(said, f.Held)
	}
	return strings.Join(said, "\n")
}

// screened is the scenario of a command whose output the screen passes in part.
func screened(command []string) scenario {
	return scenario{
		args: with(command, "--out", "new"), faults: onVMs,
		replaces: `^home/ledger.json`,
		done: func(w world, _ string) bool {
			var ledger struct{ Runs map[string]int }
			w.decode(w.read("home/ledger.json"), &ledger)
			runs, reported := 1, false // the earlier one
			for _, dir := range []string{"new", "next"} {
				released := w.delivered(dir+"/"+release.ReleasedDir, "HELLO\n")
				runs += released
				if report := w.read(dir + "/report.json"); report != "" {
					var listed struct{ Released []any }
					if w.decode(report, &listed); len(listed.Released) != released {
						w.Errorf("%d files are released, and the report is %s", released, report)
					}
					// Behind the screen, only the audit may say what went wrong.
					reported = released == 1 || matches(`no space left|QEMU|\bVM\b`, w.audited(dir+"/held/audit.json"))
				}
			}
			if ledger.Runs[release.DefaultLabel] < runs {
				w.Errorf("%d runs released a file, and the ledger has %v", runs, ledger.Runs)
			}
			return reported
		},
		again: func(w world) string {
			w.cordon(with(command, "--out", "next")...)
			if len(w.files("next/"+release.ReleasedDir)) != 1 {
				w.Error("the next run released nothing")
			}
			return ""
		},
	}
}

// screenedCall has the stages of the ledger and the folder, with one VM to each run.
func screenedCall(world) scenario {
	s := screened(with(callShout, "--screen"))
	s.only = ` (home/ledger|home/releases|home/\.|new)`
	s.skip = `^sync |^(create|remove) .*\.cordon-`
	s.reaches = []string{`rename home/ledger.json`, `rename new/released/`, `rename new/report.json`}
	return s
}

// screenedRun has those of the workload's VM and the gate's.
func screenedRun(world) scenario {
	s := screened(runScreened)
	s.faults = []*fault{killCordon, killSandbox, failOnce}
	s.only = `tell cont|measure|rename (home/ledger|new/released)`
	s.reaches = []string{`tell cont #1`, `tell cont #2`}
	return s
}
