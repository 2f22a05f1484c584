//go:build !linux

package app

import "math"

// hostMemory is unknown here, so no call is refused for want of memory.
func hostMemory() int64 { return math.MaxInt64 }
