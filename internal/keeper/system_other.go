//go:build !linux

package keeper

import (
	"net"
	"os/exec"

	"example.com/cordon/internal/fault"
)

// Supported is nil where a keeper can run.
var Supported = fault.Refused("sandboxes that last need Linux and QEMU; with Hyper-V, use cordon run")

func dial(string, string) (*net.UnixConn, error)       { return nil, Supported }
func listen(string, string) (*net.UnixListener, error) { return nil, Supported }
func isOwn(*net.UnixConn) bool                         { return false }
func hasLeft(*net.UnixConn) bool                       { return true }
func startApart(*exec.Cmd) error                       { return Supported }
