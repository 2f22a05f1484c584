//go:build linux && full

package disk

import "testing"

func TestFullLargestScratch(t *testing.T) { formatted(t, maxDisk) }
