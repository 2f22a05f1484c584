package image

import "example.com/cordon/internal/digest"

// Irreplaceable reports whether a cache entry must outlast the cache's cap:
// making it again takes the network, or a run opens it by name.
func Irreplaceable(kind string, source digest.Digest) bool {
	switch kind {
	case "kernel-kit", "kernel-pin", "loader", "kit":
		return true
	}
	return kind == rootKind && (source == key("base", arch) || source == key("pdf", arch))
}
