package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func isFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

// mayNotLink reports whether a link failed for want of Developer Mode or elevation.
func mayNotLink(err error) bool { return errors.Is(err, windows.ERROR_PRIVILEGE_NOT_HELD) }

func allowHoles(f *os.File) error {
	var returned uint32
	return windows.DeviceIoControl(windows.Handle(f.Fd()), windows.FSCTL_SET_SPARSE, nil, 0, nil, 0, &returned, nil)
}
