// Package quarantine is the host's half of quarantine.
package quarantine

import (
	"context"
	"errors"
	"io"
)

// Rebuild writes to w a new file made from what the quarantine VM left in
// outDir for name, and returns its extension, with the dot. After an error,
// which is in the host's own words, the caller discards what w received.
func Rebuild(ctx context.Context, outDir, name string, w io.Writer) (extension string, err error) {
	return "", errors.New("quarantine cannot rebuild yet")
}

// NeedsPDF reports whether the file at path needs the image with Poppler.
func NeedsPDF(path string) bool { return false }
