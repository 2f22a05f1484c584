package seal

import (
	"errors"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

type sandbox struct {
	plan   ExecutorPlan
	found  ExecutorEvidence
	code   CodePlan
	loaded CodeEvidence
}

func planned() *sandbox {
	limits := Limits{Data: 1 << 30, FileSize: 1 << 30, Files: 16}
	thread := Thread{Seccomp: 2, Filters: 1, NoNewPrivs: true}
	return &sandbox{
		ExecutorPlan{OS: "linux", Exe: "1:2", Pipes: [3]string{"pipe:[1]", "pipe:[2]", "pipe:[3]"}, Limits: limits},
		ExecutorEvidence{PID: 7, Exe: "1:2", Threads: []Thread{thread, thread}, Limits: limits, Landlock: 6,
			Descriptors: map[int]string{0: "pipe:[1]", 1: "pipe:[2]", 2: "pipe:[3]", 3: "anon_inode:[eventpoll]", 4: "anon_inode:[eventfd]"}},
		CodePlan{digest.Of(nil), digest.Of(nil), 9},
		CodeEvidence{9, 9},
	}
}

func (s *sandbox) certify() (*Certificate, error) {
	confinement, err := Executor(s.plan, s.found)
	if err != nil {
		return nil, err
	}
	return Program(confinement, s.code, s.loaded)
}

// uncounted is what a kernel that does not count filters says of a confined process.
var uncounted = []Thread{{Seccomp: 2, Filters: -1, NoNewPrivs: true}}

func TestEachDriftIsRefused(t *testing.T) {
	if c, err := planned().certify(); err != nil || !c.Covers(7) || c.Covers(8) {
		t.Fatalf("as planned: %v, %v", c, err)
	}
	for name, drift := range map[string]func(*sandbox){
		"nothing known":                   func(s *sandbox) { *s = sandbox{} },
		"nothing measured":                func(s *sandbox) { s.found = ExecutorEvidence{PID: 7} },
		"unknown system":                  func(s *sandbox) { s.plan.OS = "plan9" },
		"no process":                      func(s *sandbox) { s.found.PID = 0 },
		"no executable":                   func(s *sandbox) { s.plan.Exe, s.found.Exe = "", "" },
		"no data limit":                   func(s *sandbox) { s.plan.Limits.Data, s.found.Limits.Data = 0, 0 },
		"no pipe":                         func(s *sandbox) { s.plan.Pipes[2] = ""; delete(s.found.Descriptors, 2) },
		"first spare descriptor":          func(s *sandbox) { s.found.Descriptors[3] = "socket:[5]" },
		"only the host's filters counted": func(s *sandbox) { s.plan.HostFilters, s.found.Threads = 1, uncounted },
		"only its filters counted": func(s *sandbox) {
			s.plan.HostFilters, s.found.Threads = -1, []Thread{{Seccomp: 2, NoNewPrivs: true}}
		},
		"executable":          func(s *sandbox) { s.found.Exe = "1:3" },
		"environment":         func(s *sandbox) { s.found.Environment = 4 },
		"data limit":          func(s *sandbox) { s.found.Limits.Data++ },
		"file size limit":     func(s *sandbox) { s.found.Limits.FileSize++ },
		"descriptor limit":    func(s *sandbox) { s.found.Limits.Files++ },
		"core dumps":          func(s *sandbox) { s.found.Limits.Core++ },
		"leaked socket":       func(s *sandbox) { s.found.Descriptors[9] = "socket:[5]" },
		"copied pipe":         func(s *sandbox) { s.found.Descriptors[9] = "pipe:[1]" },
		"second eventfd":      func(s *sandbox) { s.found.Descriptors[9] = "anon_inode:[eventfd]" },
		"another pipe":        func(s *sandbox) { s.found.Descriptors[1] = "pipe:[9]" },
		"missing pipe":        func(s *sandbox) { delete(s.found.Descriptors, 2) },
		"no threads":          func(s *sandbox) { s.found.Threads = nil },
		"unfiltered thread":   func(s *sandbox) { s.found.Threads[1].Seccomp = 0 },
		"extra filter":        func(s *sandbox) { s.found.Threads[1].Filters = 2 },
		"container's filter":  func(s *sandbox) { s.plan.HostFilters = 1 },
		"may gain privileges": func(s *sandbox) { s.found.Threads[1].NoNewPrivs = false },
		"capability":          func(s *sandbox) { s.found.Threads[1].Capabilities = 1 },
		"no binary":           func(s *sandbox) { s.code.Wasm = "" },
		"unverified code":     func(s *sandbox) { s.code.Native = "" },
		"code cut short":      func(s *sandbox) { s.loaded.Sent-- },
		"other code loaded":   func(s *sandbox) { s.loaded.Loaded++ },
	} {
		s := planned()
		drift(s)
		if c, err := s.certify(); c != nil || !errors.Is(err, fault.ErrRefused) || fault.CauseOf(err) != fault.Seal {
			t.Errorf("%s: got %v, %v", name, c, err)
		}
	}
}

func TestZeroValuesProveNothing(t *testing.T) {
	s := planned()
	for _, confinement := range []*Confinement{nil, {}} {
		if _, err := Program(confinement, s.code, s.loaded); err == nil {
			t.Errorf("certified with confinement %v", confinement)
		}
	}
	if _, err := Executor(ExecutorPlan{OS: "darwin"}, ExecutorEvidence{}); err == nil {
		t.Error("no process was found confined")
	}
	if new(Certificate).Covers(0) || (*Certificate)(nil).Covers(0) || (*Certificate)(nil).Lines() != nil {
		t.Error("an empty certificate covers a sandbox, or makes a claim")
	}
}

func TestWhatCannotBeSeenIsAssumed(t *testing.T) {
	for claim, change := range map[string]func(*sandbox){
		"confinement": func(s *sandbox) { s.plan.OS, s.found = "darwin", ExecutorEvidence{PID: 7} },
		"landlock":    func(s *sandbox) { s.found.Landlock = 0 },
		"seccomp":     func(s *sandbox) { s.plan.HostFilters, s.found.Threads = -1, uncounted },
	} {
		s := planned()
		change(s)
		c, err := s.certify()
		var got Basis
		for _, line := range c.Lines() {
			if line.Claim == claim {
				got = line.Basis
			}
		}
		if got != Assumed {
			t.Errorf("%s is %q, %v", claim, got, err)
		}
	}
}
