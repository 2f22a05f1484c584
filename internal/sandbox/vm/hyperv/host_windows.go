//go:build amd64

package hyperv

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/Microsoft/go-winio"
	"github.com/Microsoft/go-winio/pkg/guid"
	"golang.org/x/sys/windows"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// Local returns this host.
func Local() *Host { return &Host{PowerShell: powerShell, Dial: dial} }

// powerShell uses Windows's own program, whatever the PATH says. With a console of its
// own, it gets no Ctrl-C, and outlives Cordon's window.
func powerShell(args ...string) (*exec.Cmd, error) {
	// Without the right, a list of VMs could be empty and prove nothing.
	if !member(windows.WinBuiltinHyperVAdminsSid) && !member(windows.WinBuiltinAdministratorsSid) {
		return nil, errors.New("you may not manage Hyper-V: run Add-LocalGroupMember -SID S-1-5-32-578 -Member YOU " +
			"in an elevated PowerShell, and sign in again")
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, err
	}
	home := filepath.Join(system, "WindowsPowerShell", "v1.0")
	cmd := exec.Command(filepath.Join(home, "powershell.exe"), args...)
	cmd.Dir, cmd.Env = system, append(os.Environ(), "PSModulePath="+filepath.Join(home, "Modules"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
	return cmd, nil
}

func member(group windows.WELL_KNOWN_SID_TYPE) bool {
	sid, err := windows.CreateWellKnownSid(group)
	if err != nil {
		return false
	}
	is, err := windows.Token(0).IsMember(sid)
	return err == nil && is
}

func dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	vm, err := guid.FromString(id)
	if err != nil {
		return nil, err
	}
	conn, err := winio.Dial(ctx, &winio.HvsockAddr{VMID: vm, ServiceID: winio.VsockServiceID(wire.VsockPort)})
	if err != nil {
		return nil, err
	}
	return conn, nil
}
