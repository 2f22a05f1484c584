//go:build !linux

package exec

func scratch(size int) (buf []byte, free func(), err error) {
	return make([]byte, 0, size), func() {}, nil
}
