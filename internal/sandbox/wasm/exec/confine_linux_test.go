package exec

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// The child is this test again. It does what code that had escaped Wasmtime
// might, on a thread that began before the confinement.
func TestConfinement(t *testing.T) {
	dir := os.Getenv("CONFINED_DIR")
	if dir == "" {
		dir = t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		child := exec.Command(os.Args[0], "-test.run=^TestConfinement$")
		child.Env = []string{"CONFINED_DIR=" + dir}
		if out, err := child.CombinedOutput(); err != nil || string(out) != "confined\n" {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}

	const limit = 1 << 45 // the race detector maps a great deal
	second := func(_ any, err error) error { return err }
	parent := os.Getppid()
	runtime.LockOSThread()
	confined := make(chan error)
	go func() { confined <- second(confine(limit)) }()
	if err := errors.Join(<-confined, conceal()); err != nil {
		t.Fatal(err)
	}
	_, _, fork := unix.RawSyscall(unix.SYS_CLONE, unix.CLONE_SIGHAND, 0, 0) // EINVAL, if it were allowed
	for name, err := range map[string]error{
		"open":             second(unix.Open(dir+"/file", unix.O_RDONLY, 0)),
		"stat":             unix.Stat(dir, new(unix.Stat_t)),
		"mkdir":            unix.Mkdir(dir+"/new", 0o700),
		"socket":           second(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)),
		"local socket":     second(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)),
		"exec":             unix.Exec(dir+"/file", nil, nil),
		"fork":             fork,
		"signal":           unix.Kill(parent, 0),
		"signal a thread":  unix.Tgkill(parent, parent, 0),
		"outlive the host": unix.Prctl(unix.PR_SET_PDEATHSIG, 0, 0, 0, 0),
		"change a limit":   unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		"shared memory":    second(unix.Mmap(-1, 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)),
	} {
		if !errors.Is(err, unix.EPERM) {
			fmt.Printf("%s: got %v, want EPERM\n", name, err)
		}
	}
	if _, err := unix.Mmap(-1, 0, limit, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE); !errors.Is(err, unix.ENOMEM) {
		fmt.Printf("memory past the limit: got %v\n", err)
	}
	fmt.Println("confined")
	unix.Exit(0)
}
