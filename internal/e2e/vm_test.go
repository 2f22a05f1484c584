//go:build linux

package e2e

import "testing"

func TestVMScripts(t *testing.T) { runScripts(t, "testdata/vm") }
