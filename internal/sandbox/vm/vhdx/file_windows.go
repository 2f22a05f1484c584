package vhdx

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// nextData returns the first offset of f, from this one on, that is in no hole, or else size.
func nextData(f *os.File, from, size int64) (int64, error) {
	type extent struct{ offset, length int64 }
	const extentSize = uint32(unsafe.Sizeof(extent{}))
	within, first, returned := extent{from, size - from}, extent{}, uint32(0)
	err := windows.DeviceIoControl(windows.Handle(f.Fd()), windows.FSCTL_QUERY_ALLOCATED_RANGES,
		(*byte)(unsafe.Pointer(&within)), extentSize, (*byte)(unsafe.Pointer(&first)), extentSize, &returned, nil)
	switch {
	case err != nil && !errors.Is(err, windows.ERROR_MORE_DATA):
		return 0, &fs.PathError{Op: "find the data of", Path: f.Name(), Err: err}
	case err == nil && returned == 0:
		return size, nil
	}
	return max(from, first.offset), nil
}

// checkAttachable refuses the files that Hyper-V would. A new file is
// compressed or encrypted if its folder is.
func checkAttachable(info fs.FileInfo) error {
	const refused = windows.FILE_ATTRIBUTE_SPARSE_FILE | windows.FILE_ATTRIBUTE_COMPRESSED | windows.FILE_ATTRIBUTE_ENCRYPTED
	if info.Sys().(*syscall.Win32FileAttributeData).FileAttributes&refused != 0 {
		return errors.New("the file is sparse, compressed or encrypted, so Hyper-V cannot attach it: turn off compression and encryption for its folder")
	}
	return nil
}
