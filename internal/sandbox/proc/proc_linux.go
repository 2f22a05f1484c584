package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"example.com/cordon/internal/seal"
)

// A Dir is the folder of a process or thread in /proc.
type Dir string

// Self is this process.
const Self Dir = "/proc/self"

// Of returns the folder of a process.
func Of(pid int) Dir { return Dir("/proc/" + strconv.Itoa(pid)) }

// Path returns the path of a file in d.
func (d Dir) Path(name string) string { return string(d) + "/" + name }

// List reads a file of strings that each end in NUL.
func (d Dir) List(name string) ([]string, error) {
	data, err := os.ReadFile(d.Path(name))
	if len(data) == 0 {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00"), err
}

// Namespaces returns the process's namespace of each kind that a jail must not share.
func (d Dir) Namespaces() (found map[string]string, err error) {
	found = map[string]string{}
	for _, name := range seal.JailNamespaces() {
		if found[name], err = os.Readlink(d.Path("ns/" + name)); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// InheritedFilters counts the seccomp filters that any child of this process
// starts with. It is -1 if there are some and the kernel does not count them.
func InheritedFilters() (int, error) {
	self, err := Self.thread()
	if self.Seccomp == 0 {
		return 0, err
	}
	return self.Filters, err
}

// Threads returns the privileges of every thread.
func (d Dir) Threads() ([]seal.Thread, error) {
	found, err := entries(d.Path("task"), func(id string) (seal.Thread, error) { return Dir(d.Path("task/" + id)).thread() })
	return slices.Collect(maps.Values(found)), err
}

func (d Dir) thread() (seal.Thread, error) {
	t := d.table("status")
	thread := seal.Thread{Seccomp: int(t.number("Seccomp:", 0, 10)), Filters: -1, NoNewPrivs: t.number("NoNewPrivs:", 0, 10) == 1}
	for _, set := range []string{"CapEff:", "CapPrm:", "CapInh:", "CapAmb:"} {
		thread.Capabilities |= t.number(set, 0, 16)
	}
	if strings.Contains(t.text, "\nSeccomp_filters:") { // since Linux 5.9
		thread.Filters = int(t.number("Seccomp_filters:", 0, 10))
	}
	return thread, t.err
}

// Limits returns the hard resource limits. One that is unlimited is an error.
func (d Dir) Limits() (seal.Limits, error) {
	const hard = 1
	t := d.table("limits")
	limits := seal.Limits{
		Data:     t.number("Max data size", hard, 10),
		FileSize: t.number("Max file size", hard, 10),
		Files:    t.number("Max open files", hard, 10),
		Core:     t.number("Max core file size", hard, 10),
	}
	return limits, t.err
}

// Targets returns the kernel's name for what each descriptor leads to.
func (d Dir) Targets() (map[int]string, error) {
	return entries(d.Path("fd"), func(fd string) (string, error) { return os.Readlink(d.Path("fd/" + fd)) })
}

// Descriptors is Targets with each file's identity and mode.
func (d Dir) Descriptors() (map[int]seal.Descriptor, error) {
	return entries(d.Path("fd"), func(fd string) (seal.Descriptor, error) {
		target, err1 := os.Readlink(d.Path("fd/" + fd))
		file, err2 := FileID(os.Stat(d.Path("fd/" + fd)))
		info := d.table("fdinfo/" + fd)
		writable := info.number("flags:", 0, 8)&syscall.O_ACCMODE != syscall.O_RDONLY
		return seal.Descriptor{Target: target, File: file, Writable: writable}, errors.Join(err1, err2, info.err)
	})
}

// Mounts returns every mount that the process sees.
func (d Dir) Mounts() ([]seal.Mount, error) {
	table, err := os.ReadFile(d.Path("mounts"))
	if err != nil {
		return nil, err
	}
	mounts, err := parseMounts(string(table))
	for i, m := range mounts {
		mounts[i].File, _ = FileID(os.Stat(d.Path("root" + m.Path))) // zero matches no plan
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

// FileID takes the results of a Stat, and returns the file's device and inode.
func FileID(info fs.FileInfo, err error) (seal.FileID, error) {
	if err != nil {
		return seal.FileID{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return seal.FileID{Device: stat.Dev, Inode: stat.Ino}, nil
}

// entries reads every entry of a folder of threads or descriptors. If one ends
// meanwhile, it lists the folder again, so as not to miss what took its place.
func entries[T any](folder string, read func(name string) (T, error)) (map[int]T, error) {
	found := map[int]T{}
	var vanished error
	for range 5 {
		list, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		vanished = nil
		for _, entry := range list {
			n, err := strconv.Atoi(entry.Name())
			if err != nil {
				return nil, err
			}
			if _, known := found[n]; known {
				continue
			}
			switch value, err := read(entry.Name()); {
			case err == nil:
				found[n] = value
			case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH):
				vanished = err
			default:
				return nil, err
			}
		}
		if vanished == nil {
			return found, nil
		}
	}
	return nil, vanished
}

// A table is a file with labelled rows. It keeps its first error.
type table struct {
	path, text string
	err        error
}

func (d Dir) table(name string) *table {
	data, err := os.ReadFile(d.Path(name))
	return &table{d.Path(name), string(data), err}
}

// number reads a column of any row but the first.
func (t *table) number(label string, column, base int) uint64 {
	_, rest, _ := strings.Cut(t.text, "\n"+label)
	row, _, _ := strings.Cut(rest, "\n")
	if fields := strings.Fields(row); column < len(fields) {
		if n, err := strconv.ParseUint(fields[column], base, 64); err == nil {
			return n
		}
	}
	if t.err == nil {
		t.err = fmt.Errorf("%s has no number for %q", t.path, label)
	}
	return 0
}
