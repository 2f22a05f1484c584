//go:build linux && amd64

package vm_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/terminal"
)

// staged returns a folder of files that each hold their own name.
func staged(t *testing.T, names string) files.Handle {
	dir := t.TempDir()
	for name := range strings.FieldsSeq(names) {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(name), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return files.Made(dir)
}

func wantLeaves(t *testing.T, dir, want string) {
	t.Helper()
	var got []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			got = append(got, name)
		}
		return err
	})
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v\nwant %s", got, err, want)
	}
}

func TestWork(t *testing.T) {
	h := newHost(t, true, 0)
	t.Run("changes", func(t *testing.T) {
		out, git := t.TempDir(), t.TempDir()
		o := h.run(t.Context(), t, vm.Job{
			Work:    staged(t, ".git/HEAD .git/objects/aa/old a/sub/f b/sub/f back/f dir/f edit exec file gone link old/sub/f quiet/f redo/f redo/g touched"),
			WorkOut: out, GitOut: git, User: "1000:100",
			Command: sh(`set -e; echo $PWD $(stat -c %u:%g . .git quiet/f)
				echo x >.git/HEAD; touch .git/objects/aa/old .git/objects/aa/new; mkdir -p new/.git empty; echo x >new/.git/config; echo x >new/f
				mv a t; mv b a; mv t b; mv back t; mv t back; mv old renamed
				rm -r dir file gone link redo; echo x >dir; mkdir file redo; echo x >file/f; printf redo/f >redo/f
				printf EDIT >edit; chmod +x exec; ln -s edit link; touch touched; mkfifo pipe
				d=deep; for i in $(seq 130); do d=$d/d; done; mkdir -p $d; echo x >$d/f; echo x >z`),
		})
		o.want(t, 0, "/work 1000:100 1000:100 1000:100\n")
		wantLeaves(t, out, "a/sub/f b/sub/f dir edit exec file/f link new/f renamed/sub/f z")
		wantLeaves(t, git, "HEAD objects/aa/new")
		wantFile(t, out, "a/sub/f", "b/sub/f")
		wantFile(t, out, "link", "EDIT")
		if want := strings.Fields("dir/f file gone old/sub/f redo/g"); !slices.Equal(o.Deleted, want) {
			t.Errorf("deleted %q, want %q", o.Deleted, want)
		}
		if !strings.Contains(o.notices, "pipe") || !strings.Contains(o.notices, "too deep") {
			t.Errorf("notices: %s", o.notices)
		}
	})
	t.Run("stopped with a full disk", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var root bytes.Buffer
		out := t.TempDir()
		o := h.run(ctx, t, vm.Job{
			Work: staged(t, "gone kept"), WorkOut: out, SaveRoot: &root, Linger: time.Minute, Stdout: onWrite(cancel),
			Command: sh(`rm gone; echo x >new; cat /dev/zero >/full; echo ready; sleep 1000`),
		})
		o.wantError(t, fault.Cancelled, "stopped")
		wantLeaves(t, out, "new")
		if !o.Finished || !o.DiskFull || !slices.Equal(o.Deleted, []string{"gone"}) || root.Len() > 0 {
			t.Errorf("got %+v, and %d bytes of root", o, root.Len())
		}
	})
}

// A typist acts on each cue in a terminal's output, in turn.
type typist struct {
	seen string
	at   int
	cues []cue
}

type cue struct {
	after string
	do    func()
}

func (ty *typist) Write(p []byte) (int, error) {
	for ty.seen += string(p); len(ty.cues) > 0; ty.cues = ty.cues[1:] {
		i := strings.Index(ty.seen[ty.at:], ty.cues[0].after)
		if i < 0 {
			break
		}
		ty.at += i + len(ty.cues[0].after)
		go ty.cues[0].do()
	}
	return len(p), nil
}

func TestTerminal(t *testing.T) {
	stdin, keys := io.Pipe()
	defer keys.Close()
	resized := make(chan terminal.Size)
	press := func(s string) func() { return func() { _, _ = io.WriteString(keys, s) } }
	screen := &typist{cues: []cue{
		{"$ ", press("echo $(stat -c %u $(tty)) $(stty size </dev/tty) >&2; until stty size | grep 50; do :; done\n")},
		{"1000 24 80\r\n", func() { resized <- terminal.Size{Columns: 132, Rows: 50} }},
		{"50 132\r\n", func() {}},
		{"$ ", press("sh -c 'echo $((6*7)); exec sleep 1000'\n")},
		{"42\r\n", press("\x1a")},
		{"Stopped", func() {}},
		{"$ ", press("kill -9 %1; sh -c 'echo $((7*7)); exec sleep 1000'\n")},
		{"49\r\n", press("\x03")},
		{"$ ", press("exit $?\n")},
	}}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	o := newHost(t, true, 0).run(ctx, t, vm.Job{
		Terminal: &vm.Terminal{Size: terminal.Size{Columns: 80, Rows: 24}, Resized: resized},
		Stdin:    stdin, Stdout: screen, User: "1000", Command: []string{"sh"},
	})
	if o.err != nil || o.Exit != 130 || o.stderr != "" || len(screen.cues) > 0 {
		t.Errorf("got %+v, with the screen:\n%s", o, screen.seen)
	}
}

// An egress gives the guest a CA, and no connection.
type egress struct{ serving context.Context }

func (*egress) Guest() []byte { return []byte("-----THE CA-----\n") }

func (e *egress) Serve(ctx context.Context) link.Handler {
	e.serving = ctx
	return func(c *link.Conn, _ string, _ uint16) { c.Reset() }
}

func TestSaveRoot(t *testing.T) {
	var root bytes.Buffer
	h, network := newHost(t, true, 0), &egress{}
	h.run(t.Context(), t, vm.Job{
		SaveRoot: &root, Work: staged(t, "private"), MaxOutput: 1,
		Egress: network,
		Command: sh(`set -e; mkdir /opt; cd /opt; echo tool >a; chown 5:6 a; chmod 4750 a; ln a b; rm /bin/vi
			echo x >/tmp/private; echo x >/out/private; mount -t tmpfs none /home; echo x >/home/private
			cd /etc/ssl/certs; ln -s $NODE_EXTRA_CA_CERTS private.pem; ln -s private.pem private.0
			echo public | cat - private.0 >$SSL_CERT_FILE`),
	}).want(t, 0, "")
	if served := network.serving.Err() != nil; !served || bytes.Contains(root.Bytes(), []byte("THE CA")) {
		t.Errorf("the root has the run's CA, or Serve outlived the run (%v)", !served)
	}
	for r := tar.NewReader(bytes.NewReader(root.Bytes())); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(header.Name, "private") || slices.Contains(strings.Fields("in task out work usr/local etc/resolv.conf etc/hostname bin/vi"), header.Name) {
			t.Errorf("the root has %s", header.Name)
		}
	}

	// Busybox cannot set a capability, so the image brings one, for the guest to copy up.
	capable := map[string]string{"SCHILY.xattr.security.capability": "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)}
	root.Truncate(root.Len() - 1024)
	w := tar.NewWriter(&root)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: "opt/ping", Mode: 0o755, PAXRecords: capable}), w.Close()); err != nil {
		t.Fatal(err)
	}
	images := image.Open(image.Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir()), Notice: t.Logf})
	saved, err := images.Base("").Save(t.Context(), "", &root, image.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	disk, err := images.Root(t.Context(), saved)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	root.Reset()
	h.run(t.Context(), t, vm.Job{Root: disk.File, SaveRoot: &root, Command: sh("mv /opt/ping /opt/pong; stat -c '%a %u:%g %h' /opt/b; cat /opt/a /etc/ssl/certs/*")}).
		want(t, 0, "4750 5:6 2\ntool\npublic\n")
	for r := tar.NewReader(&root); ; {
		if header, err := r.Next(); err != nil {
			t.Fatal(err)
		} else if header.Name == "opt/pong" && maps.Equal(header.PAXRecords, capable) {
			break
		}
	}
}
