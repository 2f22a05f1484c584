package cli

import (
	"testing"
	"time"
)

func TestTheEstimateFollowsTheRecentRate(t *testing.T) {
	var p pace
	start := time.Now()
	for _, c := range []struct {
		second time.Duration
		done   int
		want   string
	}{
		{0, 1, ""},
		{1, 501, ", 500.0 a second, about 1s left"}, // rows that were done before
		{11, 511, ", 46.4 a second, about 11s left"},
		{22, 522, ", 1.0 a second, about 7m58s left"},
		{23, 1000, ""},
	} {
		if got := p.estimate(start.Add(c.second*time.Second), c.done, 1000); got != c.want {
			t.Errorf("after %d s: got %q, want %q", c.second, got, c.want)
		}
	}
}
