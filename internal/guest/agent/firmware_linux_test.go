package agent

import (
	"testing"
	"time"
)

func TestTrueTime(t *testing.T) {
	earliest := time.Unix(1_800_000_000, 0)
	for _, zone := range []time.Duration{0, -12 * time.Hour, -210 * time.Minute, 345 * time.Minute, 14 * time.Hour} {
		for _, late := range []time.Duration{-time.Second, 0, 40 * time.Second, 14*time.Minute - 1} {
			if got := trueTime(earliest.Add(zone+late), earliest).Sub(earliest); got != max(late, 0) {
				t.Errorf("in zone %v, %v late: got %v", zone, late, got)
			}
		}
	}
	if got := trueTime(time.Unix(100, 0), earliest); !got.Equal(earliest) {
		t.Errorf("with a clock that is not set: got %v", got)
	}
}
