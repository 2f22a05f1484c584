package author

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A change creates files in a project and appends to others. It never rewrites a byte.
type change struct {
	dir  string
	undo []func() error
}

// An existsError is the path of a file that is in the way.
type existsError string

func (e existsError) Error() string      { return text.Escape(string(e)) + " already exists" }
func (existsError) Is(target error) bool { return target == fs.ErrExist }

// apply makes all of the change, and undoes it if any part fails, or check does.
func (c *change) apply(created, appended map[string]string, check func() error) (err error) {
	defer func() {
		if err != nil {
			for _, undo := range slices.Backward(c.undo) {
				err = errors.Join(err, undo())
			}
			err = fault.Invalid("%w", err)
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(created)) {
		if err := c.create(c.path(name), created[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(appended)) {
		if err := c.append(c.path(name), appended[name]); err != nil {
			return err
		}
	}
	return check()
}

func (c *change) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.dir, name)
}

func (c *change) exists(name string) bool {
	_, err := os.Lstat(c.path(name))
	return err == nil
}

// read returns a file's text, which is empty if there is no such file.
func (c *change) read(name string) (string, error) {
	content, err := text.ReadRegular(c.path(name), maxManifest)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fault.Invalid("%w", err)
	}
	return string(content), nil
}

func (c *change) mkdir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := c.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.Remove(path) })
	return nil
}

func (c *change) create(path, content string) error {
	if err := c.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return existsError(path)
	} else if err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.Remove(path) })
	_, err = f.WriteString(content)
	return errors.Join(err, f.Close())
}

// append adds lines to a file, in its own encoding and with its own line ends.
func (c *change) append(path, lines string) error {
	if lines == "" {
		return nil
	}
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c.create(path, strings.TrimPrefix(lines, "\n"))
	} else if err != nil {
		return err
	}
	old, err := text.Read(path, bytes.NewReader(raw), maxManifest)
	if err != nil {
		return err
	}
	if len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
		lines = "\n" + lines
	}
	if bytes.Contains(old, []byte("\r\n")) {
		lines = strings.ReplaceAll(lines, "\n", "\r\n")
	}
	if big := bytes.HasPrefix(raw, []byte("\xfe\xff")); big || bytes.HasPrefix(raw, []byte("\xff\xfe")) {
		if lines, err = unicode.UTF16(unicode.Endianness(!big), unicode.IgnoreBOM).NewEncoder().String(lines); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.Truncate(path, int64(len(raw))) })
	_, err = f.WriteString(lines)
	return errors.Join(err, f.Close())
}
