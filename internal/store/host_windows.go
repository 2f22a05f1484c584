package store

import (
	"io/fs"
	"os"
	"unsafe"

	"github.com/gofrs/flock"
	"golang.org/x/sys/windows"
)

// Mkdir makes a folder that is closed to other users. Windows ignores modes, so
// it gets an access list that takes nothing from above, and passes down to all in it.
func Mkdir(dir string) error {
	if err := mkdir(dir); err != nil {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: err}
	}
	return nil
}

func mkdir(dir string) error {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return err
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	// Full access for the user, the system and administrators, as in a user's profile.
	access, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;" + user.User.Sid.String() + ")(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)")
	if err != nil {
		return err
	}
	attributes := windows.SecurityAttributes{SecurityDescriptor: access}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	return windows.CreateDirectory(name, &attributes)
}

// syncDir does nothing: Windows has no documented way to sync a folder.
func syncDir(string) error { return nil }

// removeLock closes the file first, since Windows removes none that is open.
func removeLock(lock *flock.Flock) error {
	err := lock.Close()
	_ = os.Remove(lock.Path()) // or another has it by now
	return err
}

// share does nothing: Windows removes no file that is open.
func share(*os.File) {}

// removeUnused removes a file unless it is open, and reports whether it did.
func removeUnused(path string) bool { return os.Remove(path) == nil }
