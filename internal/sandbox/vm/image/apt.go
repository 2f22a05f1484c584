package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// An apt runs the distribution's package tools, which check its signatures.
// It installs nothing, and so needs no root.
type apt struct {
	dir     string
	options []string
}

var errNoApt = errors.New("this system has no apt-get with Debian's packages")

// hasApt reports whether Debian's packages can be fetched. Other families offer
// an apt-get too, which has no sources or installs RPMs.
func hasApt(family distro.Family) bool {
	_, noApt := exec.LookPath("apt-get")
	_, noDpkg := exec.LookPath("dpkg-deb")
	return noApt == nil && noDpkg == nil && (family == distro.Debian || family == distro.Unknown)
}

// fromHost reports whether the kernel, Busybox and Poppler are the host's own, and not fetched.
func fromHost() bool { return runtime.GOOS == "linux" && !hasApt(distro.Host().Family) }

// fetch downloads one package, and hands it to use.
func (s *Store) fetch(ctx context.Context, what, name string, use func(*os.File) error) error {
	choose := func(context.Context, apt) ([]string, error) { return []string{name}, nil }
	return s.fetchAll(ctx, what, choose, func(debs []string) error {
		deb, err := os.Open(debs[0])
		if err != nil {
			return err
		}
		defer deb.Close()
		return use(deb)
	})
}

// fetchAll downloads the packages that choose names, and hands use their paths, in a scratch folder.
func (s *Store) fetchAll(ctx context.Context, what string, choose func(context.Context, apt) ([]string, error), use func(debs []string) error) error {
	if !hasApt(distro.Host().Family) {
		return fmt.Errorf("cannot fetch %s: %w", what, errNoApt)
	}
	scratch, err := s.scratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	a := apt{dir: scratch.Dir}
	download := func() error {
		names, err := choose(ctx, a)
		if err != nil {
			return err
		}
		which := text.Count(len(names), "package")
		if len(names) == 1 {
			which = "the package " + names[0]
		}
		s.config.Notice("fetching %s, once: %s", what, which)
		_, err = a.run(ctx, "apt-get", append([]string{"download"}, names...)...)
		return err
	}
	if err = download(); err != nil && ctx.Err() == nil { // the system's package lists are missing or stale
		s.config.Notice("fetching a private copy of the package lists")
		if err = a.update(ctx); err == nil {
			err = download()
		}
	}
	if err != nil {
		return fmt.Errorf("cannot fetch %s: %w", what, err)
	}
	files, err := os.ReadDir(a.dir)
	var debs []string
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ".deb") {
			debs = append(debs, filepath.Join(a.dir, file.Name()))
		}
	}
	if err != nil || len(debs) == 0 {
		return errors.Join(fmt.Errorf("cannot fetch %s: apt-get downloaded nothing", what), err)
	}
	return use(debs)
}

func (s *Store) scratch() (*store.Scratch, error) {
	parent, err := filepath.Abs(filepath.Join(s.config.Cache.Dir(), "fetch"))
	if err != nil {
		return nil, err
	}
	if _, err := store.Sweep(parent); err != nil {
		return nil, err
	}
	return store.NewScratch(parent)
}

// update turns a to fresh package lists of its own, from the system's sources.
func (a *apt) update(ctx context.Context) error {
	lists := filepath.Join(a.dir, "lists")
	if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o700); err != nil {
		return err
	}
	// The system's hooks tend the system's lists.
	config := filepath.Join(a.dir, "apt.conf")
	if err := os.WriteFile(config, []byte("#clear APT::Update;\n"), 0o600); err != nil {
		return err
	}
	a.options = []string{"-c", config, "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + a.dir, "-o", "Acquire::Languages=none"}
	_, err := a.run(ctx, "apt-get", "update")
	if found, _ := os.ReadDir(lists); len(found) > 2 { // more than its lock and partial: one broken source need not matter
		return ctx.Err()
	}
	return err
}

func (a apt) run(ctx context.Context, tool string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, tool, slices.Concat(a.options, args)...)
	cmd.Dir, cmd.Env, cmd.Stderr = a.dir, append(os.Environ(), "LC_ALL=C"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", tool, args[0], err, text.EscapeLines(strings.TrimSpace(stderr.String())))
	}
	return string(out), nil
}

// kernelPackages names the current kernel for virtual machines, and the
// packages that it is split into: Ubuntu packs the modules apart, and Debian
// after 13 the kernel itself too.
func kernelPackages(ctx context.Context, a apt) ([]string, error) {
	images, err := a.depends(ctx, []string{"linux-image-cloud-" + arch, "linux-image-virtual"}, "linux-image-")
	if len(images) == 0 {
		return nil, errors.Join(errors.New("the package sources have no kernel that Cordon knows; set $CORDON_KERNEL to one"), err)
	}
	parts, err := a.depends(ctx, images[:1], "linux-binary-", "linux-modules-")
	return append(parts, images[0]), err
}

// depends returns those dependencies of the packages that have one of the prefixes.
func (a apt) depends(ctx context.Context, packages []string, prefixes ...string) (names []string, _ error) {
	out, err := a.run(ctx, "apt-cache", append([]string{"depends"}, packages...)...)
	for line := range strings.Lines(out) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "Depends: "); ok && hasPrefix(name, prefixes...) {
			names = append(names, name)
		}
	}
	return names, err
}
