//go:build linux

package disk

import (
	"fmt"
	"os"
	"testing"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
)

func BenchmarkFormatScratch(b *testing.B) {
	for _, size := range []int64{8 << 30, maxDisk} {
		b.Run(fmt.Sprint(size>>30, "GiB"), func(b *testing.B) {
			for b.Loop() {
				must(b, FormatScratch(newFile(b), size))
			}
		})
	}
}

func BenchmarkEmptyInput(b *testing.B) {
	for b.Loop() {
		_, err := PackInput(b.Context(), newFile(b), files.Filter{}, nil)
		must(b, err)
	}
}

func BenchmarkFolder(b *testing.B) {
	for _, c := range []struct{ files, size int64 }{{5_000, 100}, {50_000, 100}, {1, 2 << 30}} {
		b.Run(fmt.Sprint(c.files, "x", c.size), func(b *testing.B) {
			dir, out := b.TempDir(), newFile(b)
			for i := range c.files {
				name := fmt.Sprint(dir, "/", i)
				must(b, os.WriteFile(name, nil, 0o600))
				must(b, os.Truncate(name, c.size))
			}
			b.Run("in", func(b *testing.B) {
				for b.Loop() {
					_, err := PackInput(b.Context(), newFile(b), files.Filter{}, []Source{{At: "in/d", Handle: files.Given(dir)}})
					must(b, err)
				}
			})
			w := frame.NewWriter(out, maxDisk)
			must(b, w.Tree(frame.Out, dir))
			must(b, w.Close(frame.End{}))
			b.Run("out", func(b *testing.B) {
				for b.Loop() {
					_, err := Extract(b.Context(), out, maxDisk, maxDisk, map[string]Target{frame.Out: {Dir: b.TempDir()}}, nil)
					must(b, err)
				}
			})
		})
	}
}
