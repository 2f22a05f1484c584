package frame

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

// again reads a disk and writes it afresh.
func again(disk []byte) ([]byte, End, error) {
	var out bytes.Buffer
	r, w := NewReader(bytes.NewReader(disk), int64(len(disk))), NewWriter(&out, 1<<40)
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			err = w.Close(r.End())
			return out.Bytes(), r.End(), err
		}
		if err == nil {
			err = w.Add(record, r)
		}
		if err != nil {
			return nil, End{}, err
		}
	}
}

func golden(t testing.TB) []byte {
	disk, err := os.ReadFile("testdata/v1.out")
	if err != nil {
		t.Fatal(err)
	}
	return disk
}

func TestGolden(t *testing.T) {
	disk := golden(t)
	if got, end, err := again(disk); !bytes.Equal(got, disk) || end != (End{-3, "oops"}) {
		t.Errorf("got %q, %v, %v", got, end, err)
	}
	for n := range disk {
		if _, _, err := again(disk[:n]); !errors.Is(err, ErrUnfinished) && !errors.Is(err, ErrMalformed) {
			t.Errorf("cut at %d: %v", n, err)
		}
	}
}

func TestTheEndIsWrittenWhateverFailed(t *testing.T) {
	for size, want := range map[int64]error{100: nil, 1 << 50: ErrFull} {
		var disk bytes.Buffer
		w := NewWriter(&disk, 8192)
		if w.Add(Record{File, Out, "a", size}, strings.NewReader("short")) == nil {
			t.Errorf("%d: no error", size)
		}
		if err := w.Close(End{Error: strings.Repeat("x", 9000)}); err != nil || disk.Len() > 8192 {
			t.Fatalf("%d bytes, %v", disk.Len(), err)
		}
		if _, end, err := again(disk.Bytes()); !errors.Is(err, want) || err == nil && len(end.Error) != maxError {
			t.Errorf("%d: %v", size, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(golden(f))
	f.Fuzz(func(t *testing.T, disk []byte) {
		if got, _, err := again(disk); err == nil && !bytes.HasPrefix(disk, got) {
			t.Errorf("written again as %q", got)
		}
	})
}
