//go:build linux && amd64

package qemu

import (
	"math"
	"sync"
	"time"
)

// rdtsc reads the CPU's time-stamp counter.
func rdtsc() uint64

// tscKHz measures the counter's rate, which an emulated guest shares. Left to
// calibrate it alone, a guest on a busy host can hang.
var tscKHz = sync.OnceValue(func() int64 {
	start, first := sampleTSC()
	time.Sleep(20 * time.Millisecond)
	end, last := sampleTSC()
	return int64(float64(last-first) / end.Sub(start).Seconds() / 1000)
})

// sampleTSC reads the clock and the counter together, keeping the least disturbed of several tries.
func sampleTSC() (at time.Time, count uint64) {
	best := uint64(math.MaxUint64)
	for range 20 {
		before, now, after := rdtsc(), time.Now(), rdtsc()
		if after-before < best {
			best, at, count = after-before, now, before+(after-before)/2
		}
	}
	return at, count
}
