//go:build !unix

package image

import "errors"

func writeProgram(string, []byte) error { return errors.ErrUnsupported }
