package digest

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestDigest(t *testing.T) {
	const hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" // FIPS 180's "abc"
	d, err := Parse(prefix + hex)
	read, _ := Read(strings.NewReader("abc"))
	if err != nil || d != Of([]byte("abc")) || d != read || d.Hex() != hex || d.Short() != "sha256:ba7816bf8f01" {
		t.Errorf("got %s and %s, %v", d, read, err)
	}
	for _, s := range []string{"", hex, prefix + hex[1:], prefix + hex + "0", prefix + strings.ToUpper(hex), prefix + hex[:9] + "/" + hex[10:]} {
		if _, err := Parse(s); err == nil {
			t.Errorf("accepted %q", s)
		}
	}
	if _, err := Read(iotest.ErrReader(io.ErrClosedPipe)); err == nil {
		t.Error("a failed read went unreported")
	}
}
