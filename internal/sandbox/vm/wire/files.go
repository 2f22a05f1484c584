package wire

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"
)

// The operations of a Files call. Each takes a path, and all but Read and Remove answer with entries on stdout.
const (
	Read   = "read"  // writes the file to stdout
	Write  = "write" // takes the file from stdin
	Stat   = "stat"
	List   = "list" // also takes a depth
	Mkdir  = "mkdir"
	Move   = "move" // also takes the new path
	Remove = "remove"
)

// An Entry describes a file, a folder or a link of a guest.
type Entry struct {
	Path               string
	Mode               fs.FileMode
	Size               int64
	Modified           time.Time
	Owner, Group, Link string
}

const entryFields = 8

// Encode returns the entry's fields as text, each with a NUL after it.
func (e Entry) Encode() []byte {
	return fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s\x00%d\x00%d\x00%d\x00%d\x00",
		e.Path, e.Owner, e.Group, e.Link, uint32(e.Mode), e.Size, e.Modified.Unix(), e.Modified.Nanosecond())
}

// CountEntries returns how many entries DecodeEntries could make of s.
func CountEntries(s string) int { return strings.Count(s, "\x00") / entryFields }

// DecodeEntries reads entries that follow each other.
func DecodeEntries(s string) ([]Entry, error) {
	malformed := fmt.Errorf("%w: a malformed description of a file", ErrProtocol)
	entries := []Entry{}
	for s != "" {
		f := strings.SplitN(s, "\x00", entryFields+1)
		if len(f) <= entryFields || !strings.HasPrefix(f[0], "/") {
			return nil, malformed
		}
		var n [4]int64
		for i := range n {
			var err error
			if n[i], err = strconv.ParseInt(f[4+i], 10, 64); err != nil {
				return nil, malformed
			}
		}
		if n[0]>>32 != 0 || n[1] < 0 || n[3] < 0 || n[3] >= int64(time.Second) {
			return nil, malformed
		}
		const first, last = -62135596800, 253402300799 // the years 1 and 9999, past which a time has no RFC 3339 form
		modified := time.Unix(min(max(n[2], first), last), n[3]).UTC()
		entries, s = append(entries, Entry{f[0], fs.FileMode(n[0]), n[1], modified, f[1], f[2], f[3]}), f[entryFields]
	}
	return entries, nil
}
