//go:build linux && amd64

package qemu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/seal"
)

// A procDir is the folder of a process or thread in /proc.
type procDir string

// inspect reads what the host's kernel says of a process.
func inspect(pid int, cold bool) (found seal.QEMUEvidence, err error) {
	dir := procDir(fmt.Sprint("/proc/", pid, "/"))
	var errs [9]error
	found.PID = pid
	found.Exe, errs[0] = exeIdentity(dir.path("exe"))
	found.Argv, errs[1] = dir.list("cmdline")
	found.Environment, errs[2] = dir.list("environ")
	found.Namespaces, errs[3] = dir.namespaces()
	found.Threads, errs[4] = dir.threads()
	found.Descriptors, errs[5] = dir.descriptors()
	found.Mounts, errs[6] = dir.mounts()
	if cold {
		found.Kernel, errs[7] = hashFile(dir.path("root" + kernelPath))
		found.Agent, errs[8] = hashFile(dir.path("root" + agentPath))
	}
	return found, errors.Join(errs[:]...)
}

// hostConfinement returns this process's namespaces, and its count of seccomp filters.
func hostConfinement() (namespaces map[string]string, filters int, err error) {
	const self = procDir("/proc/self/")
	t, err := self.thread()
	if err != nil {
		return nil, 0, err
	}
	if t.Seccomp != 0 {
		filters = t.Filters
	}
	namespaces, err = self.namespaces()
	return namespaces, filters, err
}

func (d procDir) path(name string) string { return string(d) + name }

// list reads a file of strings that each end in NUL.
func (d procDir) list(name string) ([]string, error) {
	data, err := os.ReadFile(d.path(name))
	if len(data) == 0 {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00"), err
}

// fields reads a file of "name: value" lines.
func (d procDir) fields(name string) (map[string]string, error) {
	data, err := os.ReadFile(d.path(name))
	fields := map[string]string{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields, err
}

func (d procDir) namespaces() (map[string]string, error) {
	found := map[string]string{}
	for _, name := range seal.JailNamespaces() {
		link, err := os.Readlink(d.path("ns/" + name))
		if err != nil {
			return nil, err
		}
		found[name] = link
	}
	return found, nil
}

// each visits a folder's entries, apart from those that end meanwhile.
func (d procDir) each(folder string, visit func(name string) error) error {
	entries, err := os.ReadDir(d.path(folder))
	for _, entry := range entries {
		if err := visit(entry.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return err
}

func (d procDir) threads() (threads []seal.Thread, err error) {
	err = d.each("task", func(id string) error {
		t, err := procDir(d.path("task/" + id + "/")).thread()
		if err == nil {
			threads = append(threads, t)
		}
		return err
	})
	return threads, err
}

func (d procDir) thread() (t seal.Thread, err error) {
	status, err := d.fields("status")
	if err != nil {
		return t, err
	}
	for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapAmb"} {
		bits, err := strconv.ParseUint(status[set], 16, 64)
		if err != nil {
			return t, fmt.Errorf("%s of %s: %w", set, d, err)
		}
		t.Capabilities |= bits
	}
	t.NoNewPrivs = status["NoNewPrivs"] == "1"
	if t.Filters, err = strconv.Atoi(status["Seccomp_filters"]); err != nil {
		t.Filters = -1
	}
	t.Seccomp, err = strconv.Atoi(status["Seccomp"])
	return t, err
}

func (d procDir) descriptors() (map[int]seal.Descriptor, error) {
	found := map[int]seal.Descriptor{}
	return found, d.each("fd", func(name string) error {
		target, err1 := os.Readlink(d.path("fd/" + name))
		file, err2 := os.Stat(d.path("fd/" + name))
		info, err3 := d.fields("fdinfo/" + name)
		flags, err4 := strconv.ParseUint(info["flags"], 8, 64)
		fd, err5 := strconv.Atoi(name)
		if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
			return err
		}
		found[fd] = seal.Descriptor{Target: target, File: fileID(file), Writable: flags&syscall.O_ACCMODE != syscall.O_RDONLY}
		return nil
	})
}

func (d procDir) mounts() ([]seal.Mount, error) {
	table, err := os.ReadFile(d.path("mounts"))
	if err != nil {
		return nil, err
	}
	mounts, err := parseMounts(string(table))
	for i, m := range mounts {
		if info, err := os.Stat(d.path("root" + m.Path)); err == nil { // otherwise it matches no plan
			mounts[i].File = fileID(info)
		}
	}
	return mounts, err
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// parseMounts reads lines of source, path, type, options and two numbers.
func parseMounts(table string) (mounts []seal.Mount, err error) {
	for line := range strings.Lines(table) {
		f := strings.Split(line, " ")
		if len(f) != 6 {
			return nil, fmt.Errorf("unreadable mount %.200q", line)
		}
		mounts = append(mounts, seal.Mount{Path: mountEscapes.Replace(f[1]), Type: f[2], ReadOnly: strings.HasPrefix(f[3]+",", "ro,")})
	}
	return mounts, nil
}

func fileID(info fs.FileInfo) seal.FileID {
	stat := info.Sys().(*syscall.Stat_t)
	return seal.FileID{Device: stat.Dev, Inode: stat.Ino}
}

func openFileID(f *os.File) (seal.FileID, error) {
	info, err := f.Stat()
	if err != nil {
		return seal.FileID{}, err
	}
	return fileID(info), nil
}

// exeIdentity changes whenever the file at path is replaced or written to.
func exeIdentity(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(fileID(info), info.Size(), info.Sys().(*syscall.Stat_t).Ctim), nil
}

func hashFile(path string) (digest.Digest, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return digest.Read(f)
}
