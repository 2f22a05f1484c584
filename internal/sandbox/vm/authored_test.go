package vm

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// leftBehind returns a step that yields files, and a run's output: 400 bytes at a, with links b and c to it.
func leftBehind(t *testing.T, result string) (s Authored, out string, v value.Value) {
	out = t.TempDir()
	s.Task.Limits.MaxOutput, s.Task.Type.Result = 1000, &value.Type{Kind: value.List, Elem: &value.Type{Kind: value.File}}
	if err := errors.Join(os.WriteFile(filepath.Join(out, "a"), make([]byte, 400), 0o600), os.WriteFile(filepath.Join(out, "result.json"), []byte(result), 0o600),
		os.Symlink("a", filepath.Join(out, "b")), os.Symlink("a", filepath.Join(out, "c"))); err != nil {
		t.Fatal(err)
	}
	v, err := s.result(t.Context(), out)
	if err != nil {
		t.Fatal(err)
	}
	return s, out, v
}

func TestMaxOutputIsForAllOfAVMStep(t *testing.T) {
	for result, runs := range map[string]int{`[]`: 2, `["a"]`: 2, `["a","a","a"]`: 2, `["a","b"]`: 1, `["a","b","c"]`: 0} {
		s, out, v := leftBehind(t, result)
		var written atomic.Int64
		for run := range runs + 1 {
			if err := s.charge(t.Context(), &written, out, v); (err == nil) != (run < runs) || err != nil && fault.CauseOf(err) != fault.Cap {
				t.Errorf("%s, run %d: %v", result, run, err)
			}
		}
	}
}
