//go:build !linux

package disk

import (
	"errors"
	"os"
)

// Reserve is for lasting machines, which only Linux has.
func Reserve(*os.File, int64) error { return errors.ErrUnsupported }

// Lock is too.
func Lock(*os.File) error { return errors.ErrUnsupported }
