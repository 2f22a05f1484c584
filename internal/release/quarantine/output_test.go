package quarantine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"image/color"
	"image/png"
	"io"
	"os"
	"testing"
	"testing/iotest"

	"example.com/cordon/internal/release/quarantine/plain"
)

var twoPages = answerOf(plain.Document, uint32(2),
	letter, raster(1, 2, plain.Gray), []byte{0, 255}, plain.Paper{Width: 1000, Height: 2500}, raster(1, 1, plain.RGB), []byte{255, 0, 0})

// body returns what follows an answer's kind.
func body(data []byte) answer {
	return answer{bufio.NewReader(bytes.NewReader(data[len(plain.Magic)+1:]))}
}

func TestPDF(t *testing.T) {
	want, _ := os.ReadFile("testdata/two-pages.pdf")
	if extension, got, err := rebuilt(t, twoPages); err != nil || extension != ".pdf" || !bytes.Equal(got, want) {
		t.Errorf("got %s %q, %v", extension, got, err)
	}
}

func TestPNG(t *testing.T) {
	for channels, want := range map[uint8]color.Color{plain.Gray: color.Gray{2}, plain.RGB: color.RGBA{4, 5, 6, 255}, plain.RGBA: color.NRGBA{5, 6, 7, 8}} {
		extension, data, err := rebuilt(t, answerOf(plain.Picture, raster(1, 2, channels), []byte{1, 2, 3, 4, 5, 6, 7, 8}[:2*channels]))
		if err != nil || extension != ".png" {
			t.Fatalf("%d channels: got %q, %v", channels, extension, err)
		}
		if m, err := png.Decode(bytes.NewReader(data)); err != nil || m.At(0, 1) != want {
			t.Errorf("%d channels: got %v, %v", channels, m, err)
		}
	}
}

func TestAnAnswerAtALimitIsTaken(t *testing.T) {
	page := answerOf(plain.Document, letter, raster(1, 1, 1), []byte("a"))[len(plain.Magic)+1:]
	for name, answer := range map[string][]byte{
		"text":  answerOf(plain.Text, bytes.Repeat([]byte(" "), plain.MaxText)),
		"pages": answerOf(plain.Document, uint32(plain.MaxPages), bytes.Repeat(page, plain.MaxPages)),
	} {
		if _, err := rebuild(t.Context(), bytes.NewReader(answer), io.Discard); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var errFull = errors.New("the disk is full")

// A hiccup fails one write, after so many, and takes all the others.
type hiccup struct{ after int }

func (h *hiccup) Write(p []byte) (int, error) {
	if h.after--; h.after == -1 {
		return 0, errFull
	}
	return len(p), nil
}

func TestNoFailedWriteIsMissed(t *testing.T) {
	for name, write := range map[string]func(io.Writer) error{
		"PDF": func(w io.Writer) error { return writePDF(t.Context(), w, body(twoPages)) },
		"PNG": func(w io.Writer) error {
			return writePNG(t.Context(), w, body(answerOf(plain.Picture, raster(1, 1, 1), []byte("a"))))
		},
		"rows": func(w io.Writer) error { return body(twoPages).rows(t.Context(), w, raster(1, 2, 1)) },
		"text": func(w io.Writer) error {
			_, err := rebuild(t.Context(), bytes.NewReader(answerOf(plain.Text, []byte("a"))), w)
			return err
		},
	} {
		for n := 0; ; n++ {
			w := &hiccup{n}
			if err := write(w); w.after >= 0 {
				break
			} else if !errors.Is(err, errFull) {
				t.Errorf("%s, write %d: got %v", name, n, err)
			}
		}
	}
}

func TestTextThatCannotBeReadIsRefused(t *testing.T) {
	if _, err := writeText(io.Discard, iotest.ErrReader(io.ErrNoProgress)); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingStopsBeforeTheNextRow(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := body(twoPages).rows(ctx, io.Discard, raster(1, 2, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
