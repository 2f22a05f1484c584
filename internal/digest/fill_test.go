package digest

import (
	"bytes"
	"crypto/rand"
	"testing"
	"testing/iotest"
)

func TestFill(t *testing.T) {
	for _, size := range []int{0, 1, 256 << 10, 1<<20 + 1} {
		data, buf := make([]byte, size), make([]byte, size)
		rand.Read(data)
		if d, err := Fill(buf, iotest.HalfReader(bytes.NewReader(data))); err != nil || d != Of(data) || !bytes.Equal(buf, data) {
			t.Errorf("%d bytes: got %s, %v; want %s and the bytes", size, d, err, Of(data))
		}
		if d, err := Fill(make([]byte, size+1), bytes.NewReader(data)); err == nil || d != "" {
			t.Errorf("%d bytes filled a larger buffer", size)
		}
	}
}
