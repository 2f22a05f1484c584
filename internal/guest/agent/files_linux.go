package agent

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// This file does the operations of a Files call, with the rights of the call's user.

const permissions = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

var errSpecial = errors.New("it is a pipe, a socket or a device, and not a file")

// A filer is one Files call.
type filer struct {
	account
	dir            string
	passwd, group  string
	owners, groups map[uint32]string
}

func (s *sandbox) files(job *wire.Job, files stdio) error {
	// An image need have neither file.
	passwd, _ := os.ReadFile("/etc/passwd")
	group, _ := os.ReadFile("/etc/group")
	f := &filer{dir: s.own.dir, passwd: string(passwd), group: string(group), owners: map[uint32]string{}, groups: map[uint32]string{}}
	var err error
	if f.account, err = findAccount(cmp.Or(job.User, s.job.User), f.passwd, f.group); err != nil {
		return err
	}
	runtime.LockOSThread()
	if err = f.assume(); err == nil {
		err = f.do(job.Command[0], f.locate(job.Command[1]), job.Command[2], files)
	}
	if (account{}).assume() == nil { // or the thread ends with this goroutine
		runtime.UnlockOSThread()
	}
	return err
}

// assume gives this thread alone the account's rights to files.
func (a account) assume() error {
	groups := make([]int, len(a.groups))
	for i, gid := range a.groups {
		groups[i] = int(gid)
	}
	return cmp.Or(unix.Setgroups(groups), unix.Setfsgid(int(a.gid)), unix.Setfsuid(int(a.uid)))
}

func (f *filer) locate(name string) string {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join("/", f.home, name[1:])
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join(f.dir, name)
}

func (f *filer) do(op, name, arg string, files stdio) (err error) {
	switch op {
	case wire.Read:
		return readFile(name, files.out)
	case wire.Remove:
		if err := checkDetachable("remove", name); err != nil {
			return err
		}
		return os.RemoveAll(name)
	case wire.List:
		depth, _ := strconv.Atoi(arg) // the host has checked it
		out := bufio.NewWriterSize(files.out, 32<<10)
		return cmp.Or(f.list(out, name, depth, true), out.Flush())
	case wire.Write:
		err = f.write(name, files.in)
	case wire.Mkdir:
		if err = f.makeFolder(path.Dir(name)); err == nil {
			err = os.Mkdir(name, 0o755)
		}
	case wire.Move:
		from := name
		name = f.locate(arg)
		err = f.move(from, name)
	case wire.Stat:
	default:
		err = fmt.Errorf("it cannot do %q", op)
	}
	if err != nil {
		return err
	}
	entry, err := f.describe(name)
	if err == nil {
		_, err = files.out.Write(entry.Encode())
	}
	return err
}

func (f *filer) describe(name string) (wire.Entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return wire.Entry{}, err
	}
	owner := ownerOf(info)
	e := wire.Entry{Path: name, Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime(),
		Owner: nameOf(owner.uid, f.passwd, f.owners), Group: nameOf(owner.gid, f.group, f.groups)}
	if info.Mode()&fs.ModeSymlink != 0 {
		e.Link, _ = os.Readlink(name) // many in /proc do not say
	}
	return e, nil
}

func ownerOf(info fs.FileInfo) account {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return account{uid: stat.Uid, gid: stat.Gid}
}

// nameOf returns what table calls a user or a group, or else its number.
func nameOf(id uint32, table string, known map[uint32]string) string {
	if _, ok := known[id]; !ok {
		known[id] = strconv.FormatUint(uint64(id), 10)
		if row := findRow(table, known[id], 3); row != nil && len(row[0]) <= 255 && !strings.Contains(row[0], "\x00") {
			known[id] = row[0]
		}
	}
	return known[id]
}

// list describes what is in dir. Below the top, it passes over what has gone meanwhile or is closed to the user.
func (f *filer) list(out io.Writer, dir string, depth int, top bool) error {
	passable := func(err error) bool {
		return errors.Is(err, fs.ErrNotExist) || !top && errors.Is(err, fs.ErrPermission)
	}
	children, err := os.ReadDir(dir)
	if err != nil && (top || !passable(err)) {
		return err
	}
	for _, child := range children {
		e, err := f.describe(path.Join(dir, child.Name()))
		if passable(err) {
			continue
		}
		if err == nil {
			_, err = out.Write(e.Encode())
		}
		if err == nil && e.Mode.IsDir() && depth > 1 {
			err = f.list(out, e.Path, depth-1, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// openRegular opens a file, and nothing that could keep the caller waiting.
func openRegular(name string, flag int) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return nil, nil, wrap("open", name, unix.EISDIR)
	case !info.Mode().IsRegular():
		return nil, nil, wrap("open", name, errSpecial)
	}
	file, err := os.OpenFile(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	return file, info, err
}

func readFile(name string, to io.Writer) error {
	file, _, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return pass(to, unwaiting(file.Fd()))
}

// An unwaiting reads a descriptor that does not block, and fails where a file such as /proc/kmsg would wait.
type unwaiting int

func (fd unwaiting) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

// write puts content in the file that name leads to, which need not exist.
func (f *filer) write(name string, content io.Reader) error {
	old, info, err := openRegular(name, os.O_WRONLY)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if dir, _ := path.Split(name); !path.IsAbs(target) {
			target = dir + target // not cleaned, since dir may be a link too
		}
		name = target
	}
	if err != nil {
		if err := f.makeFolder(folderOf(name)); err != nil {
			return err
		}
		return f.replace(name, 0o644, content)
	}
	old.Close()
	// The user may write to the file, but perhaps not replace it, or give the new one to its owner.
	if err := (account{}).assume(); err != nil {
		return err
	}
	return cmp.Or(ownerOf(info).replace(name, info.Mode()&permissions, content), f.assume())
}

// checkDetachable refuses what is not there, and a mount such as /work, which could only be emptied.
func checkDetachable(op, name string) error {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	if name == "/" || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		err = fmt.Errorf("a file system is mounted there: %w", unix.EBUSY)
	}
	return wrap(op, name, err)
}

// move renames or, between mounts, copies. The original goes only once the whole copy has its name.
func (f *filer) move(from, to string) error {
	if err := checkDetachable("move", from); err != nil {
		return err
	}
	if strings.HasPrefix(to, from+"/") {
		return wrap("move", from+" into itself", unix.EINVAL)
	}
	if err := f.makeFolder(path.Dir(to)); err != nil {
		return err
	}
	if err := unix.Rename(from, to); !errors.Is(err, unix.EXDEV) {
		return wrap("move", from+" to "+to, err)
	}
	if err := unix.Faccessat2(unix.AT_FDCWD, path.Dir(from), unix.W_OK, unix.AT_EACCESS); err != nil {
		return wrap("move", from, err)
	}
	spare, err := os.MkdirTemp(path.Dir(to), temporary)
	if err != nil {
		return wrap("move", from+" to "+to, errors.Unwrap(err))
	}
	defer os.RemoveAll(spare)
	if err := cmp.Or(os.Remove(spare), f.duplicate(from, spare)); err != nil {
		return err
	}
	if err := unix.Rename(spare, to); err != nil {
		return wrap("move", from+" to "+to, err)
	}
	return os.RemoveAll(from)
}

// duplicate copies a tree with its modes and times and, for root, its owners.
func (f *filer) duplicate(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	owner := f.account
	if f.uid == 0 {
		owner = ownerOf(info)
	}
	switch mode := info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to), os.Lchown(to, int(owner.uid), int(owner.gid)))
	case mode.IsDir():
		children, problem := os.ReadDir(from)
		err = cmp.Or(problem, owner.makeFolder(to))
		for i := 0; err == nil && i < len(children); i++ {
			err = f.duplicate(from+"/"+children[i].Name(), to+"/"+children[i].Name())
		}
		err = cmp.Or(err, os.Chmod(to, mode&permissions))
	default:
		file, _, problem := openRegular(from, os.O_RDONLY)
		if problem != nil {
			return problem
		}
		defer file.Close()
		err = owner.replace(to, mode&permissions, file)
	}
	return cmp.Or(err, os.Chtimes(to, time.Time{}, info.ModTime()))
}
