package worktree

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/rogpeppe/go-internal/diff"

	"example.com/cordon/internal/text"
)

// A file past either limit is written as binary, which streams.
const (
	maxText  = 8 << 20
	maxLines = 500_000
)

// WritePatch writes the changes as a diff that git apply accepts.
func (c *Changes) WritePatch(ctx context.Context, w io.Writer) error {
	return patcher{Changes: c, w: bufio.NewWriter(w)}.all(ctx)
}

// Display writes the diff for a terminal: inert, and without binary content.
func (c *Changes) Display(ctx context.Context, w io.Writer) error {
	return patcher{Changes: c, w: bufio.NewWriter(w), display: true}.all(ctx)
}

// WriteStat writes a line for each file: A, M or D, and its name.
func (c *Changes) WriteStat(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, ch := range c.Changes {
		letter := "M"
		if !ch.Old.present() {
			letter = "A"
		} else if !ch.New.present() {
			letter = "D"
		}
		fmt.Fprintln(out, letter, quote(string(ch.Path)))
	}
	return out.Flush()
}

type patcher struct {
	*Changes
	w       *bufio.Writer
	display bool
}

func (p patcher) all(ctx context.Context) error {
	for _, ch := range p.manifest.Changes {
		parts := []change{ch}
		if ch.Old.present() && ch.New.present() && (ch.Old.Mode == modeLink) != (ch.New.Mode == modeLink) {
			parts = []change{{Path: ch.Path, Old: ch.Old}, {Path: ch.Path, New: ch.New}}
		}
		for _, part := range parts {
			if err := errors.Join(ctx.Err(), p.file(part)); err != nil {
				return err
			}
		}
	}
	return p.w.Flush()
}

func (p patcher) file(ch change) error {
	from, to := quote("a/"+string(ch.Path)), quote("b/"+string(ch.Path))
	fmt.Fprintln(p.w, "diff --git", from, to)
	switch {
	case !ch.Old.present():
		from = "/dev/null"
		fmt.Fprintln(p.w, "new file mode", ch.New.Mode)
	case !ch.New.present():
		to = "/dev/null"
		fmt.Fprintln(p.w, "deleted file mode", ch.Old.Mode)
	case ch.Old.Mode != ch.New.Mode:
		fmt.Fprintf(p.w, "old mode %s\nnew mode %s\n", ch.Old.Mode, ch.New.Mode)
	}
	if ch.Old.Digest == ch.New.Digest || ch.Old.Size+ch.New.Size == 0 {
		return nil
	}
	if max(ch.Old.Size, ch.New.Size) > maxText {
		return p.binary(ch)
	}
	var before, after bytes.Buffer
	if err := errors.Join(p.copyContent(&before, ch.Old), p.copyContent(&after, ch.New)); err != nil {
		return err
	}
	if !isText(before.Bytes()) || !isText(after.Bytes()) {
		return p.binary(ch)
	}
	if err := p.index(ch); err != nil {
		return err
	}
	_, hunks, _ := strings.Cut(string(diff.Diff(from, before.Bytes(), to, after.Bytes())), "\n") // after its own "diff" line
	if p.display {
		hunks = text.EscapeLines(hunks)
	}
	_, err := p.w.WriteString(hunks)
	return err
}

// isText looks for a NUL only where git does, so that one far down cannot hide a script from review.
func isText(data []byte) bool {
	return bytes.IndexByte(data[:min(len(data), 8000)], 0) < 0 && bytes.Count(data, []byte("\n")) <= maxLines
}

// index names both contents as git does, and the mode if it stays.
func (p patcher) index(ch change) error {
	var ids [2]plumbing.Hash
	for i, s := range []state{ch.Old, ch.New} {
		if s.present() {
			hash := plumbing.NewHasher(plumbing.BlobObject, s.Size)
			if err := p.copyContent(hash, s); err != nil {
				return err
			}
			ids[i] = hash.Sum()
		}
	}
	line := fmt.Sprintf("index %s..%s", ids[0], ids[1])
	if ch.Old.Mode == ch.New.Mode {
		line += " " + string(ch.New.Mode)
	}
	_, err := fmt.Fprintln(p.w, line)
	return err
}

func (p patcher) binary(ch change) error {
	if p.display {
		_, err := fmt.Fprintf(p.w, "Binary or large file, not shown: %s before, %s after\n", text.Size(ch.Old.Size), text.Size(ch.New.Size))
		return err
	}
	if err := p.index(ch); err != nil {
		return err
	}
	fmt.Fprintf(p.w, "GIT binary patch\nliteral %d\n", ch.New.Size)
	lines := &base85{w: p.w}
	zip, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed) // the level is valid
	return errors.Join(p.copyContent(zip, ch.New), zip.Close(), lines.flush(), p.w.WriteByte('\n'))
}

// base85 writes the lines of a binary patch: a letter for the length, then 5 digits for each 4 bytes.
type base85 struct {
	w       *bufio.Writer
	pending [52]byte
	n       int
}

func (b *base85) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		n := copy(b.pending[b.n:], rest)
		if b.n, rest = b.n+n, rest[n:]; b.n == len(b.pending) {
			if err := b.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (b *base85) flush() error {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	if b.n == 0 {
		return nil
	}
	clear(b.pending[b.n:])
	line := append(b.w.AvailableBuffer(), digits[9+b.n])
	for i := 0; i < b.n; i += 4 {
		v := binary.BigEndian.Uint32(b.pending[i:])
		line = append(line, digits[v/(85*85*85*85)], digits[v/(85*85*85)%85], digits[v/(85*85)%85], digits[v/85%85], digits[v%85])
	}
	b.n = 0
	_, err := b.w.Write(append(line, '\n'))
	return err
}

// quote writes a name in printable ASCII, as git reads it.
func quote(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + b.String() + `"`
}
