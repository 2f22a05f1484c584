//go:build full && linux && amd64

package faults

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// onSmallDisk moves a folder's content to the file system that is mounted on
// it, fills all but so many pages of that, runs a command, and moves it back.
const onSmallDisk = `folder=$1 pages=$2; shift 2
cp -a aside/. $folder && { cat /dev/zero >$folder/filler 2>/dev/null; truncate -s -$((pages*4096)) $folder/filler; } || exit 99
"$@" >stdout 2>stderr
status=$?
rm -r aside $folder/filler && cp -a $folder aside && exit $status`

// squeeze runs Cordon with one folder on a real file system that has little room.
// Unlike an injected error, that cuts a write short. Only the command sees the mount.
func (w world) squeeze(args []string, folder string, pages int) *run {
	w.check(os.Rename(w.path(folder), w.path("aside")))
	w.check(os.Mkdir(w.path(folder), 0o700))
	cmd := exec.Command("bwrap", append([]string{"--unshare-user", "--die-with-parent", "--dev-bind", "/", "/",
		"--size", "4194304", "--tmpfs", w.path(folder), "sh", "-c", onSmallDisk, "sh", folder, strconv.Itoa(pages), w.program()}, args...)...)
	cmd.Dir, cmd.Env = w.dir, w.env()
	if said, err := cmd.CombinedOutput(); len(said) > 0 || cmd.ProcessState == nil {
		w.Fatalf("cannot make a small disk: %v\n%s", err, said)
	}
	w.check(os.Remove(w.path(folder)))
	w.check(os.Rename(w.path("aside"), w.path(folder)))
	return &run{world: w, struck: true, status: cmd.ProcessState.Sys().(syscall.WaitStatus), stdout: w.read("stdout"), stderr: w.read("stderr")}
}
