package app

import (
	"context"
	"os"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/share"
)

// Push uploads the bundle to a registry, and returns its REPOSITORY@DIGEST.
func (b *Bundle) Push(ctx context.Context, reference string) (string, error) {
	return share.Push(ctx, reference, b.content)
}

// Pulled is a bundle that Pull saved.
type Pulled struct {
	*Bundle
	Path   string
	Pinned string // REPOSITORY@DIGEST
}

// Pull saves a registry's bundle at path, or else as NAME.cordon in the current
// folder. A file that holds anything else is kept, unless the caller both names
// it and sets replace. Pull endorses nothing and fetches no image.
func Pull(ctx context.Context, reference, path string, replace bool) (Pulled, error) {
	if path != "" {
		if err := CheckWritable(path); err != nil {
			return Pulled{}, err
		}
	} else if replace { // the author would pick which file is lost
		return Pulled{}, fault.Invalid("--force needs -o, to name the file that it may replace")
	}
	content, pinned, err := share.Pull(ctx, reference)
	if err != nil {
		return Pulled{}, err
	}
	b, err := analyze(content)
	if err != nil {
		return Pulled{}, err
	}
	if path == "" {
		// A contract's name has no separator, but it could be a device's on Windows.
		if path = b.Contract.Name() + ".cordon"; !filename.Host.Holds(path) {
			return Pulled{}, fault.Invalid("%q cannot be a file's name here: choose one with -o", path)
		}
	}
	if _, err := os.Lstat(path); err == nil && !replace {
		if old, err := Open(path); err != nil || old.Contract.Identity() != b.Contract.Identity() {
			return Pulled{}, fault.Invalid("%s exists and is not this bundle: choose another file with -o, or replace it with -o %[1]s --force", path)
		}
		return Pulled{b, path, pinned}, nil
	}
	return Pulled{b, path, pinned}, b.Save(path)
}
