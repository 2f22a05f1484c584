// Command mutate breaks each check of some packages, one at a time, and fails
// unless the package's own tests notice or the mutant is listed with a reason.
//
// Run it from the module's root:
//
//	go run ./tools/mutate [-sample N] [-only REGEXP] PACKAGE...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

type options struct {
	sample uint           // try one mutant in so many
	only   *regexp.Regexp // try only mutants with such names
	lists  string         // the folder of the lists of survivors
}

func main() {
	opts := options{only: regexp.MustCompile(""), lists: "tools/mutate/survivors"}
	flag.UintVar(&opts.sample, "sample", 1, "try one mutant in `N`, chosen by its name")
	flag.TextVar(opts.only, "only", opts.only, "try only the mutants whose names match `REGEXP`")
	flag.Parse()
	if flag.NArg() == 0 || opts.sample == 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var failed error
	for _, dir := range flag.Args() {
		if err := mutate(ctx, os.Stdout, dir, opts); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", dir, err))
		}
	}
	stop()
	if failed != nil {
		fmt.Fprintln(os.Stderr, failed)
		os.Exit(1)
	}
}

// mutate tries the mutants of the package in dir, and reports to w.
func mutate(ctx context.Context, w io.Writer, dir string, opts options) error {
	pkg, err := rewrite(ctx, dir)
	if err != nil {
		return err
	}
	listed, err := readList(opts.lists, pkg.name)
	if err != nil {
		return err
	}
	s, err := newSuite(ctx, dir, pkg.files)
	if err != nil {
		return err
	}
	defer s.close()

	fates := make([]fate, len(pkg.mutants))
	group, trying := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for id, m := range pkg.mutants {
		sampled := opts.sample == 1 || listed[m.name] == "" && uint(crc32.ChecksumIEEE([]byte(m.name)))%opts.sample == 0
		if sampled && opts.only.MatchString(m.name) {
			group.Go(func() (err error) {
				fates[id], err = s.try(trying, id)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return report(w, pkg, fates, listed)
}

// report prints the counts, and each way in which fates and the list disagree.
func report(w io.Writer, pkg *mutated, fates []fate, listed map[string]excuse) error {
	var complaints []string
	count, excused := map[fate]int{}, map[excuse]int{}
	for id, m := range pkg.mutants {
		f, why := fates[id], listed[m.name]
		delete(listed, m.name)
		count[f]++
		switch {
		case f == untried:
		case f == killed && why != "":
			complaints = append(complaints, fmt.Sprintf("listed, but a test fails on it (line %d): %s", m.line, m.name))
		case f == killed:
		case f == hung: // named, since a stalled machine looks the same
			fmt.Fprintf(w, "hung a test, which counts as noticed (line %d): %s\n", m.line, m.name)
		case why != "":
			excused[why]++
		default:
			complaints = append(complaints, fmt.Sprintf("%s (line %d): %s", f, m.line, m.name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		complaints = append(complaints, "listed, but there is no such mutant: "+name)
	}
	for _, complaint := range complaints {
		fmt.Fprintln(w, complaint)
	}
	fmt.Fprintf(w, "%s: tried %d of %d mutants: %d failed a test, %d hung one, %d equivalent, %d untested\n", pkg.name,
		len(fates)-count[untried], len(fates), count[killed], count[hung], excused[equivalent], excused[untested])
	if len(complaints) > 0 {
		return fmt.Errorf("%d mutants need a test, or a change to the list of survivors", len(complaints))
	}
	return nil
}
