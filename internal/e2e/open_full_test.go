//go:build linux && full

package e2e

import "testing"

// The first PDF builds the image with Poppler.
func TestFullOpenPDF(t *testing.T) { runScripts(t, "testdata/full/open") }
