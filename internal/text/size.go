package text

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size writes a byte count for people: "64 MiB".
func Size(n int64) string {
	return strings.Replace(humanize.IBytes(uint64(max(n, 0))), ".0 ", " ", 1)
}

// ParseSize reads a byte count such as "64MiB", "1.5 GB" or "4096". A bare
// K, M or G is binary, as in other tools that size a sandbox.
func ParseSize(s string) (int64, error) {
	spelled := strings.ToLower(strings.TrimSpace(s))
	if strings.TrimRight(spelled, "kmgt") != spelled {
		spelled += "ib"
	}
	n, err := humanize.ParseBytes(spelled)
	// A comma means thousands to some and decimals to others.
	if err != nil || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, fmt.Errorf(`%.40q is not a size: write one like "64MiB" or "1.5GiB"`, s)
	}
	return int64(n), nil
}
