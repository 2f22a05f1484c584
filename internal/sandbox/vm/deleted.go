package vm

import (
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// maxDeleted caps the bytes of a guest's list of deleted paths.
const maxDeleted = 64 << 20

// parseDeleted returns the paths in list, sorted. Each is relative, clean,
// outside any .git, and there once.
func parseDeleted(list string) ([]string, error) {
	if strings.Count(list, "\x00") > frame.MaxEntries {
		return nil, fault.Cap.Errorf("more than %d files were deleted from /work", frame.MaxEntries)
	}
	refused := func(name string) bool { return !frame.IsName(name) || strings.EqualFold(name, wire.Git) }
	var paths []string
	for list != "" {
		path, rest, whole := strings.Cut(list, "\x00")
		if !whole || !frame.Fits(path) || slices.ContainsFunc(strings.Split(path, "/"), refused) {
			return nil, fault.Crash.Errorf("%w: %.80q cannot have been deleted from /work", frame.ErrMalformed, path)
		}
		paths, list = append(paths, path), rest
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}
