// Package image supplies what a virtual machine starts from: the kernel, the
// initramfs and the root disk. It needs neither root nor Docker, and it never
// unpacks an image on the host.
package image

import (
	"fmt"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
)

// Config says where a Store keeps things.
type Config struct {
	Home   string       // Cordon's state folder, for images
	Cache  *store.Cache // for kernels and root disks
	Notice func(format string, args ...any)
	// Users, if set, names the sandboxes that need an image.
	Users func(digest.Digest) []string
}

// A Store holds images, and what is made from them. It is safe for concurrent
// use, by several processes too.
type Store struct{ config Config }

// Open returns a Store. It touches no file.
func Open(config Config) *Store {
	if config.Notice == nil {
		config.Notice = func(string, ...any) {}
	}
	return &Store{config}
}

// recipe changes whenever the same source would now make a different cache entry.
const recipe = 1

// key names a cache entry by all that it is made from.
func key(sources ...any) digest.Digest {
	return digest.Of(fmt.Appendf(nil, "%d %q", recipe, sources))
}
