package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"example.com/cordon/internal/text"
)

// busybox returns the distribution's static busybox, and the list of its applets.
func (s *Store) busybox(ctx context.Context) (code, applets []byte, err error) {
	// Only the program can list its applets. The host has installed it, or apt has checked its signature.
	read := func(program string) (err error) {
		if applets, err = exec.CommandContext(ctx, program, "--list-full").Output(); err != nil {
			return fmt.Errorf("cannot list the applets of %s: %w", text.Escape(program), err)
		}
		code, err = os.ReadFile(program)
		return err
	}
	if fromHost() {
		program, err := hostBusybox()
		if err == nil {
			s.config.Notice("making the base image, once: %s", text.Escape(program))
			err = read(program)
		}
		return code, applets, err
	}
	err = s.fetch(ctx, "the base image", "busybox-static", func(deb *os.File) error {
		program := filepath.Join(filepath.Dir(deb.Name()), "busybox")
		err := walkDeb(deb, func(name string, content io.Reader) error {
			if !strings.HasSuffix(name, "/bin/busybox") {
				return nil
			}
			packed, err := io.ReadAll(content)
			return errors.Join(err, writeProgram(program, packed))
		})
		if err != nil {
			return err
		}
		return read(program)
	})
	return code, applets, err
}

// baseTar returns the base image: Busybox, and the few files that programs expect.
func (s *Store) baseTar(ctx context.Context) (io.Reader, error) {
	busybox, applets, err := s.busybox(ctx)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	add := func(kind byte, name string, mode int64, link string, data []byte) {
		problem := w.WriteHeader(&tar.Header{Typeflag: kind, Name: name, Mode: mode, Linkname: link, Size: int64(len(data)), ModTime: time.Unix(0, 0)})
		_, short := w.Write(data)
		err = errors.Join(err, problem, short)
	}
	for _, dir := range strings.Fields("bin dev etc home proc run sbin sys usr usr/bin usr/sbin var") {
		add(tar.TypeDir, dir, 0o755, "", nil)
	}
	add(tar.TypeDir, "root", 0o700, "", nil)
	add(tar.TypeDir, "tmp", 0o1777, "", nil)
	add(tar.TypeDir, "var/tmp", 0o1777, "", nil)
	add(tar.TypeReg, "etc/passwd", 0o644, "", []byte("root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"))
	add(tar.TypeReg, "etc/group", 0o644, "", []byte("root:x:0:\nnogroup:x:65534:\n"))
	add(tar.TypeReg, "etc/hosts", 0o644, "", []byte("127.0.0.1 localhost\n::1 localhost\n"))
	add(tar.TypeReg, "bin/busybox", 0o755, "", busybox)
	linked := map[string]bool{"bin/busybox": true}
	for _, applet := range strings.Fields(string(applets)) {
		for _, name := range []string{"bin/" + path.Base(applet), "usr/bin/" + path.Base(applet)} {
			if !linked[name] {
				linked[name] = true
				add(tar.TypeSymlink, name, 0o777, "/bin/busybox", nil)
			}
		}
	}
	return &out, errors.Join(err, w.Close())
}
