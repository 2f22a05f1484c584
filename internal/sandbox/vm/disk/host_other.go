//go:build !windows

package disk

import (
	"errors"
	"os"
	"syscall"
)

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func mayNotLink(error) bool { return false }

// allowHoles has nothing to do: here, any file may be sparse.
func allowHoles(*os.File) error { return nil }
