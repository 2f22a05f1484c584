package image

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/text"
)

// An installed is a kernel among the host's files.
type installed struct{ file, release string }

// hostKernel returns the newest kernel under root that a microvm can use, and its file.
func hostKernel(root fs.FS) (*linux, string, error) {
	var problems strings.Builder
	advice := "install one: " + distro.Install(distro.Kernel)
	note := func(file string, err error) {
		fmt.Fprintf(&problems, " (%s)", text.Escape("/"+file+": "+err.Error()))
	}
	var found []installed
	for _, pattern := range []string{"lib/modules/*/vmlinuz", "boot/vmlinuz*"} {
		files, _ := fs.Glob(root, pattern) // the patterns are sound
		for _, file := range files {
			switch header, err := readAtMost(root, file, maxSetup); {
			case errors.Is(err, fs.ErrPermission):
				note(file, fs.ErrPermission)
				advice = fmt.Sprintf("make a copy that you can read: sudo cat %q > ~/vmlinuz && export CORDON_KERNEL=~/vmlinuz", "/"+file)
			case err != nil:
				note(file, err)
			default:
				found = append(found, installed{file, release(header)})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b installed) int { return slices.Compare(version(b.release), version(a.release)) })
	for _, candidate := range found {
		k, err := candidate.load(root)
		if err == nil {
			return k, "/" + candidate.file, nil
		}
		note(candidate.file, err)
	}
	return nil, "", fmt.Errorf("found no kernel for VMs in /lib/modules or /boot%s; %s", &problems, advice)
}

func (i installed) load(root fs.FS) (_ *linux, err error) {
	if i.release == "" {
		return nil, errors.New("it is not a kernel for x86")
	}
	if slices.Compare(version(i.release), []int{5, 13}) < 0 {
		return nil, errors.New("it is older than Linux 5.13")
	}
	k, modules := new(linux), newModuleSet(microvmDrivers())
	if err := modules.addInstalled(root, i.release); err != nil {
		return nil, err
	}
	builtIn, _ := fs.ReadFile(root, path.Join("lib/modules", i.release, "modules.builtin")) // without it, no driver is known to be built in
	have := map[string]bool{}
	for _, file := range strings.Fields(string(builtIn)) {
		have[moduleName(file)] = true
	}
	for _, driver := range microvmDrivers() {
		if modules.code[driver] == nil && !have[driver] {
			return nil, fmt.Errorf("its driver %s is not in /lib/modules/%s", driver, i.release)
		}
	}
	if k.Image, err = readAtMost(root, i.file, maxKernel); err != nil {
		return nil, err
	}
	return k, k.finish(modules)
}

// version returns the numbers in a kernel's release.
func version(release string) (numbers []int) {
	for _, digits := range regexp.MustCompile(`\d+`).FindAllString(release, -1) {
		n, _ := strconv.Atoi(digits)
		numbers = append(numbers, n)
	}
	return numbers
}

func readAtMost(root fs.FS, file string, limit int64) ([]byte, error) {
	f, err := root.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
