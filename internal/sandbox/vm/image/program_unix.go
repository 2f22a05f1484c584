//go:build unix

package image

import (
	"os"
	"syscall"
)

// writeProgram writes a file that can be run at once. A child forked meanwhile
// would hold it open for writing, and running it would fail with ETXTBSY.
func writeProgram(path string, code []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, code, 0o700)
}
