package agent

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
)

// A member is one entry of a tar. archive/tar would add to every boot.
type member struct {
	name, link     string
	kind           byte
	mode, uid, gid uint32
	size, time     int64
	attributes     [][2]string // extended: name and value
}

// The kinds of member.
const (
	tarFile, tarHardLink, tarSymlink, tarFolder, tarPipe, tarExtension = '0', '1', '2', '5', '6', 'x'

	tarBlock = 512
)

// write writes m in the pax format. An error in writing stays in w.
func (m member) write(w *bufio.Writer, content io.Reader) error {
	var block [tarBlock]byte
	var extension []byte
	extend := func(key, value string) {
		rest := " " + key + "=" + value + "\n"
		// The length counts its own digits.
		length := len(rest) + len(strconv.Itoa(len(rest)+len(strconv.Itoa(len(rest)))))
		extension = append(strconv.AppendInt(extension, int64(length), 10), rest...)
	}
	text := func(at int, key, s string) {
		if copy(block[at:at+100], s) < len(s) {
			extend(key, s)
		}
	}
	number := func(at, width int, key string, n int64) {
		digits := strconv.FormatInt(n, 8)
		if n < 0 || len(digits) >= width {
			extend(key, strconv.FormatInt(n, 10))
			digits = ""
		}
		copy(block[at:], "00000000000"[:width-1-len(digits)]+digits)
	}
	seal := func(kind byte, size int64) {
		number(124, 12, "size", size)
		block[156] = kind
		copy(block[148:], "        ")
		var sum int64
		for _, b := range block {
			sum += int64(b)
		}
		number(148, 8, "", sum)
	}
	text(0, "path", m.name)
	number(100, 8, "", int64(m.mode&0o7777))
	number(108, 8, "uid", int64(m.uid))
	number(116, 8, "gid", int64(m.gid))
	number(136, 12, "mtime", m.time)
	text(157, "linkpath", m.link)
	copy(block[257:], "ustar\x0000")
	for _, a := range m.attributes {
		extend("SCHILY.xattr."+a[0], a[1])
	}
	seal(m.kind, m.size)
	header := block
	if size := int64(len(extension)); size > 0 {
		seal(tarExtension, size)
		_, _ = w.Write(append(block[:], extension...))
		pad(w, size)
	}
	if _, err := w.Write(header[:]); err != nil || m.size == 0 {
		return err
	}
	// The wrapper has w read straight into its buffer.
	if _, err := io.CopyN(w, struct{ io.Reader }{content}, m.size); err != nil {
		return fmt.Errorf("/%s: %w", m.name, err)
	}
	pad(w, m.size)
	return nil
}

func pad(w *bufio.Writer, size int64) { _, _ = w.Write(make([]byte, -size&(tarBlock-1))) }
