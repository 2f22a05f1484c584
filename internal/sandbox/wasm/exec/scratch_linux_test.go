package exec

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestScratchIsFreed(t *testing.T) {
	buf, free, err := scratch(256 << 20) // more than anything else will map in its place
	if err != nil {
		t.Fatal(err)
	}
	before := unix.Msync(buf[:cap(buf)], unix.MS_ASYNC)
	free()
	if after := unix.Msync(buf[:cap(buf)], unix.MS_ASYNC); before != nil || !errors.Is(after, unix.ENOMEM) {
		t.Errorf("before it was freed: %v; after: %v", before, after)
	}
}
