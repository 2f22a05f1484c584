//go:build amd64

package host

import "example.com/cordon/internal/sandbox/vm/hyperv"

var local Platform = HyperV{hyperv.Local()}
