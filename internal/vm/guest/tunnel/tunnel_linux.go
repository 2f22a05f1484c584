// Package tunnel gives a guest with no network adapter its names and connections.
package tunnel

import (
	"errors"
	"io"
)

// Start carries the guest's connections over channel, and returns what to add
// to the command's environment.
func Start(config []byte, channel io.ReadWriteCloser) ([]string, error) {
	return nil, errors.ErrUnsupported
}
