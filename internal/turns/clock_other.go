//go:build !linux

package turns

// Exact returns the most exact Clock that this system has.
func Exact() Clock { return coarse{} }
