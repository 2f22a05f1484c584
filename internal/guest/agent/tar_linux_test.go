package agent

import (
	"archive/tar"
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"
)

// The lengths cross those at which a name needs an extension, and that a further digit.
func TestMemberIsReadBack(t *testing.T) {
	for n := 1; n < 1100; n++ {
		s := strings.Repeat("\xff", n)
		m := member{name: s, link: s, kind: tarFile, mode: 0o104755, uid: 1 << 30, gid: 7, size: int64(n), time: int64(n - 5), attributes: [][2]string{{"user.a", s + "\x00\n"}}}
		var buf bytes.Buffer
		w := bufio.NewWriter(&buf)
		if err := m.write(w, strings.NewReader(s)); err != nil || w.Flush() != nil || buf.Len()%tarBlock != 0 {
			t.Fatal(n, err)
		}
		r := tar.NewReader(&buf)
		h, err := r.Next()
		content, _ := io.ReadAll(r)
		if err != nil || h.Name != s || h.Linkname != s || h.Mode != 0o4755 || h.Uid != 1<<30 || h.Gid != 7 || h.ModTime.Unix() != m.time ||
			h.PAXRecords["SCHILY.xattr.user.a"] != s+"\x00\n" || string(content) != s {
			t.Fatalf("%d: got %+v, %v", n, h, err)
		}
	}
}
