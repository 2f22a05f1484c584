//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// BenchmarkScreenThousandFiles compares a screened run with the same run unscreened.
func BenchmarkScreenThousandFiles(b *testing.B) {
	const files = 1000
	p := empty(b)
	check(b, os.Mkdir(filepath.Join(p.dir, "many"), 0o700))
	for i := range files {
		result := fmt.Sprintf("Cohort %d, as of 2024-03-15\n\nregion,n,mean\nnorth,%d,45.25\nsouth,%d,44.81\n", i, 1200+i, 900+i)
		if i%10 == 0 {
			result += "Questions to bo@example.org\n"
		}
		check(b, os.WriteFile(filepath.Join(p.dir, "many", strconv.Itoa(i)), []byte(result), 0o600))
	}
	runs := 0
	run := func(folder string, want int, flags ...string) {
		runs++
		out := fmt.Sprint("out", runs)
		output(b, p.command(slices.Concat([]string{"run", "--in", "many", "--out", out}, flags, []string{"--", "cp", "-r", "/in/many", "/out"})...))
		got, err := os.ReadDir(filepath.Join(p.dir, out, folder))
		check(b, err)
		same(b, strconv.Itoa(len(got)), strconv.Itoa(want))
	}
	compare(b, 3, 5, 1, func() {
		run("released", files*9/10, "--screen", "--label", fmt.Sprint("bench", runs), "--max-released-files", strconv.Itoa(files))
	}, func() { run("many", files) })
}
