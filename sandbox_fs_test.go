//go:build linux

package cordon_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"example.com/cordon"
)

func TestTheFilesOfASandbox(t *testing.T) {
	ctx, cfg := t.Context(), config
	cfg.Home = t.TempDir()
	is := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	box, err := cordon.CreateSandbox(ctx, cfg, "dev", cordon.Command{Work: t.TempDir()}, cordon.SandboxOptions{Tied: true})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = box.Remove(ctx, true) }()
	root, ada := box.Files("root"), box.Files("ada")
	shows := func(want string) func(cordon.FileInfo, error) {
		return func(i cordon.FileInfo, err error) {
			t.Helper()
			if got := strings.TrimSpace(fmt.Sprint(i.Path, " ", i.Mode, " ", i.Owner, " ", i.Link)); err != nil || got != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		}
	}
	fails := func(want error) func(any, error) {
		return func(_ any, err error) { t.Helper(); is(err, want) }
	}
	holds := func(path, want string) {
		t.Helper()
		var got bytes.Buffer
		if err := root.Read(ctx, path, &got); err != nil || got.String() != want {
			t.Errorf("%s has %.40q and %v, want %.40q", path, got.String(), err, want)
		}
	}
	says := strings.NewReader
	status, err := box.Exec(ctx, cordon.Process{User: "root", Args: []string{"sh", "-ec", `
		echo ada:x:1234:1234::/home/ada:/bin/sh >> /etc/passwd; mkdir -p /home/ada; chown 1234 /home/ada
		mkdir -p d/sub; echo old > d/run; chown 1234 d/run; chmod 750 d/run; ln -s run d/link; ln -s sub/new d/dangling
		mkdir -m 700 /closed; mkfifo /pipe; ln -s loop /loop`}})
	if err != nil || status != 0 {
		t.Fatal(status, err)
	}

	binary := strings.Repeat("\x00\xff\r\n", 1<<16)
	shows("/home/ada/a/b -rw-r--r-- ada")(ada.Write(ctx, "~/a/b", says(binary)))
	holds("/home/ada/a/b", binary)
	shows("/home/ada/a drwxr-xr-x ada")(ada.Stat(ctx, "~/a"))
	shows("/work/d/link Lrwxrwxrwx root run")(box.Files("").Write(ctx, "d/link", says("new")))
	shows("/work/d/run -rwxr-x--- ada")(root.Stat(ctx, "d/run"))
	fails(nil)(root.Write(ctx, "d/dangling", says("")))
	holds("d/sub/new", "")
	fails(io.ErrUnexpectedEOF)(root.Write(ctx, "d/run", io.MultiReader(says(binary), iotest.ErrReader(io.ErrUnexpectedEOF))))
	fails(nil)(box.Exec(ctx, cordon.Process{Args: []string{"sh", "-c", "while ls d/.cordon-*; do :; done"}}))
	holds("d/run", "new")

	fails(fs.ErrPermission)(ada.Write(ctx, "/etc/passwd", says("")))
	fails(fs.ErrPermission)(ada.Write(ctx, "/etc/new", says("")))
	fails(fs.ErrPermission)(ada.List(ctx, "/closed", 1))
	fails(fs.ErrPermission)(ada.Move(ctx, "d/run", "~/run"))
	is(ada.Remove(ctx, "/etc/passwd"), fs.ErrPermission)
	fails(fs.ErrNotExist)(root.Stat(ctx, "absent"))
	fails(fs.ErrNotExist)(root.Move(ctx, "absent", "other"))
	is(root.Remove(ctx, "absent"), fs.ErrNotExist)
	fails(fs.ErrExist)(root.Mkdir(ctx, "d"))
	fails(syscall.ENOTDIR)(root.Mkdir(ctx, "d/run/x"))
	fails(syscall.ENOTDIR)(root.List(ctx, "/pipe", 1))
	fails(syscall.ELOOP)(root.Write(ctx, "/loop", says("")))
	fails(cordon.ErrInvalid)(root.List(ctx, ".", 0))
	fails(cordon.ErrInvalid)(box.Files("nobody-at-all").Stat(ctx, "."))
	for _, path := range []string{"/pipe", "/dev/zero", "d", "", "a\x00"} {
		is(root.Read(ctx, path, io.Discard), cordon.ErrInvalid)
		fails(cordon.ErrInvalid)(root.Write(ctx, path, says(binary)))
	}
	is(root.Remove(ctx, "."), syscall.EBUSY)

	shows("/work/x/y drwxr-xr-x root")(root.Mkdir(ctx, "x/y"))
	shows("/out/e/f drwxr-xr-x root")(root.Move(ctx, "d", "/out/e/f"))
	shows("/moved drwxr-xr-x root")(root.Move(ctx, "/out/e/f", "/moved"))
	shows("/moved/run -rwxr-x--- ada")(root.Stat(ctx, "/moved/run"))
	holds("/moved/link", "new")
	is(root.Remove(ctx, "x"), nil)
	for want, depth := range map[string]int{"dangling link run sub": 1, "dangling link run sub sub/new": 2} {
		infos, err := root.List(ctx, "/moved", depth)
		var names []string
		for _, info := range infos {
			names = append(names, strings.TrimPrefix(info.Path, "/moved/"))
		}
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	if left, err := root.List(ctx, ".", 9); err != nil || len(left) != 0 {
		t.Errorf("/work still has %v: %v", left, err)
	}
	is(box.Stop(ctx), nil)
	fails(cordon.ErrStopped)(root.Stat(ctx, "."))
}
