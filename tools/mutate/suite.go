package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A fate is what became of a mutant.
type fate string

const (
	untried   fate = ""
	killed    fate = "killed"
	hung      fate = "hung"
	survived  fate = "survived"
	unreached fate = "no test makes it differ"
)

// A test is one top-level test, as it ran with no mutant on.
type test struct {
	name string
	took time.Duration
}

// A suite is the tests of a mutated package, compiled.
type suite struct {
	dir, work string
	reaching  map[int][]test // for each mutant, the tests in which it would differ, quickest first
}

func newSuite(ctx context.Context, dir string, files map[string][]byte) (_ *suite, err error) {
	s := &suite{dir: dir, reaching: map[int][]test{}}
	if s.work, err = os.MkdirTemp("", "mutate"); err != nil {
		return nil, err
	}
	if err = s.compile(ctx, files); err == nil {
		err = s.survey(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *suite) close() { os.RemoveAll(s.work) }

func (s *suite) path(name string) string { return filepath.Join(s.work, name) }

// compile builds the tests over files, and leaves the checkout as it is.
func (s *suite) compile(ctx context.Context, files map[string][]byte) error {
	replace := map[string]string{}
	for path, content := range files {
		replace[path] = s.path(filepath.Base(path))
		if err := os.WriteFile(replace[path], content, 0o600); err != nil {
			return err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err := errors.Join(err, os.WriteFile(s.path("overlay"), overlay, 0o600), os.Mkdir(s.path("tmp"), 0o700)); err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-overlay", s.path("overlay"), "-o", s.path("test"))
	build.Dir = s.dir
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// survey runs each test alone, which must pass, to learn which mutants it could kill.
func (s *suite) survey(ctx context.Context) error {
	notes := s.path("notes")
	alone := func(arg string) (output []byte, err error) {
		if err = os.WriteFile(notes, nil, 0o600); err == nil {
			output, err = s.command(ctx, "MUTANT_NOTES="+notes, arg).CombinedOutput()
		}
		if err != nil {
			return nil, fmt.Errorf("with no mutant, %s: %w\n%s", arg, err, output)
		}
		return output, nil
	}
	list, err := alone("-test.list=.")
	if err != nil {
		return err
	}
	for _, name := range regexp.MustCompile(`(?m)^(Test|Fuzz|Example)\w*$`).FindAllString(string(list), -1) {
		start := time.Now()
		if _, err := alone("-test.run=^" + name + "$"); err != nil {
			return err
		}
		t := test{name, time.Since(start)}
		noted, err := os.ReadFile(notes)
		if err != nil {
			return err
		}
		for field := range strings.FieldsSeq(string(noted)) {
			id, err := strconv.Atoi(field)
			if err != nil {
				return err
			}
			s.reaching[id] = append(s.reaching[id], t)
		}
	}
	for _, tests := range s.reaching {
		slices.SortFunc(tests, func(a, b test) int { return cmp.Compare(a.took, b.took) })
	}
	return nil
}

// try runs the tests that reach a mutant, until one fails.
func (s *suite) try(ctx context.Context, id int) (fate, error) {
	result := unreached
	for _, t := range s.reaching[id] {
		limited, cancel := context.WithTimeout(ctx, 10*time.Second+10*t.took)
		var output head
		cmd := s.command(limited, fmt.Sprint("MUTANT=", id), "-test.failfast", "-test.run=^"+t.name+"$")
		cmd.Stdout, cmd.Stderr = &output, &output
		err := cmd.Run()
		late := errors.Is(limited.Err(), context.DeadlineExceeded)
		cancel()
		switch {
		case ctx.Err() != nil:
			return untried, ctx.Err()
		case late:
			return hung, nil
		case err == nil:
			result = survived
		case failure.Match(output):
			return killed, nil
		default: // a jail that did not start must not pass for a kill
			return untried, fmt.Errorf("%s: %w\n%s", t.name, err, output)
		}
	}
	return result, nil
}

// A head keeps the first MiB written to it, since a mutant may print without end.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 1<<20-len(*h))]...)
	return len(p), nil
}

// failure is how a test says that it failed, or Go that it crashed.
var failure = regexp.MustCompile(`(?m)^\s*(--- FAIL|FAIL|panic: |fatal error: )`)

// command runs the tests in a jail. With a guard broken, code may dial or delete
// what a test expects it to refuse: so it has only its own loopback and
// temporary folder, and bounded memory.
func (s *suite) command(ctx context.Context, variable string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bwrap", slices.Concat([]string{
		"--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
		"--bind", s.path("notes"), s.path("notes"), "--size", "1073741824", "--tmpfs", s.path("tmp"),
		"prlimit", "--data=2147483648", s.path("test"), "-test.short",
	}, args)...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "MUTANT=", "TMPDIR="+s.path("tmp"), variable)
	return cmd
}
