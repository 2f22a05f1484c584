package image

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/text"
)

// hostBusybox finds a static busybox on the PATH, under any name that distributions give it.
func hostBusybox() (string, error) {
	var problem string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		for _, name := range []string{"busybox", "busybox-static", "busybox.static"} {
			file, err := exec.LookPath(filepath.Join(dir, name))
			if err != nil || !filepath.IsAbs(dir) { // the current folder may be a stranger's
				continue
			}
			if err = checkStatic(file); err == nil {
				return file, nil
			}
			problem = " (" + text.Escape(file+": "+err.Error()) + ")"
		}
	}
	return "", fmt.Errorf("the base image needs a static busybox on the PATH%s: %s", problem, distro.Install(distro.Busybox))
}

func checkStatic(file string) error {
	program, err := elf.Open(file)
	if err != nil {
		return fmt.Errorf("cannot read it as a Linux program: %w", err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("it is dynamically linked")
	}
	return nil
}

// hostPoppler lists the host's pdfinfo and pdftoppm, and the files that they need.
// The first result has the programs alone.
func hostPoppler(ctx context.Context) (programs, files []string, _ error) {
	for _, name := range []string{"pdfinfo", "pdftoppm"} {
		program, err := exec.LookPath(name)
		if err != nil {
			return nil, nil, fmt.Errorf("there is no %s on the PATH", name)
		}
		if program, err = filepath.EvalSymlinks(program); err != nil { // it may find its libraries by its own place
			return nil, nil, err
		}
		needs, err := sharedLibraries(ctx, program)
		if err != nil {
			return nil, nil, err
		}
		programs, files = append(programs, program), append(files, needs...)
	}
	// All of a desktop's fonts would make the disk slow to hash.
	fonts := slices.DeleteFunc(filesUnder("/usr/share/fonts"), func(file string) bool {
		return !hasPrefix(filepath.Base(file), "Liberation", "DejaVu", "Nimbus")
	})
	if len(fonts) == 0 { // pages would come back without their text
		return nil, nil, errors.New("there is no Liberation, DejaVu or Nimbus font in /usr/share/fonts")
	}
	files = slices.Concat(files, programs, fonts, filesUnder("/etc/ld.so.cache"), filesUnder("/etc/fonts"), filesUnder("/usr/share/poppler"))
	slices.Sort(files)
	return programs, slices.Compact(files), nil
}

// sharedLibraries asks the host's loader what it loads for program, itself included.
func sharedLibraries(ctx context.Context, program string) (files []string, _ error) {
	ldd := exec.CommandContext(ctx, "ldd", program)
	// The guest has none of the user's LD_ variables, and may have a plainer processor.
	ldd.Env = []string{"GLIBC_TUNABLES=glibc.cpu.hwcaps=-SSE4_2,-AVX2"}
	out, err := ldd.Output()
	if err != nil {
		return nil, fmt.Errorf("ldd %s: %w", text.Escape(program), err)
	}
	for line := range strings.Lines(string(out)) { // NAME => FILE (ADDRESS)
		line, _, _ = strings.Cut(strings.TrimSpace(line), " (0x")
		name, file, _ := strings.Cut(line, " => ")
		if file == "not found" {
			return nil, errors.New(text.Escape(program + " lacks its library " + name))
		}
		for _, file := range []string{name, file} {
			if filepath.IsAbs(file) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}

// filesUnder lists the regular files, and the links to them, that everyone may read.
func filesUnder(dir string) (files []string) {
	_ = filepath.WalkDir(dir, func(file string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
			files = append(files, file)
		}
		return nil
	})
	return files
}

// hostLayer has a copy of each file at its own path, and a link in /bin to each of Poppler's programs.
func hostLayer(programs, files []string) layerReader {
	return func(visit func(place, *tar.Header, io.Reader) error) error {
		for i, h := range []*tar.Header{
			{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777},
			{Typeflag: tar.TypeSymlink, Name: "bin/pdfinfo", Linkname: programs[0], Mode: 0o777},
			{Typeflag: tar.TypeSymlink, Name: "bin/pdftoppm", Linkname: programs[1], Mode: 0o777},
		} {
			if err := visit(place{0, i}, h, strings.NewReader("")); err != nil {
				return err
			}
		}
		for i, file := range files {
			content, err := os.ReadFile(file)
			if err == nil {
				err = visit(place{1, i}, &tar.Header{Typeflag: tar.TypeReg, Name: file, Mode: 0o755, Size: int64(len(content))}, bytes.NewReader(content))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
