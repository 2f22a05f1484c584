//go:build !unix

package client

import "os"

// A process cannot be paused here, so one that fills its turn is killed.
var sigStop, sigCont = os.Kill, os.Kill
