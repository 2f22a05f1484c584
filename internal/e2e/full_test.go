//go:build linux && full

package e2e

import "testing"

func TestSlowScripts(t *testing.T) { runScripts(t, "testdata/full") }
