//go:build !linux

package disk

import (
	"context"
	"errors"
	"os"
)

// CopySparse works only on Linux.
func CopySparse(_ context.Context, _, _ *os.File) error { return errors.ErrUnsupported }
