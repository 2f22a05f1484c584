//go:build !linux

package host

import "math"

// Memory is unknown here, so no call is refused for want of memory.
func Memory() int64 { return math.MaxInt64 }

// Descriptors is unknown here, so it is what macOS commonly allows.
func Descriptors() int64 { return 10_240 }
