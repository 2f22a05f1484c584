//go:build linux && full

package e2e

import "testing"

func TestFullScripts(t *testing.T) { runScripts(t, "testdata/full") }
