package client

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func TestCertificateOfARealExecutor(t *testing.T) {
	leak, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0) // inherited: the executor must close it
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(leak)
	got := map[string]seal.Basis{}
	for _, line := range warm(t, wat("", answer)).idle[0].certificate.Lines() {
		got[line.Claim] = line.Basis
		t.Log(line)
	}
	if flags, err := unix.FcntlInt(uintptr(leak), unix.F_GETFD, 0); err != nil || flags != 0 {
		t.Errorf("the host's descriptor is no longer inheritable: flags %d, %v", flags, err)
	}
	for claim, want := range map[string]seal.Basis{
		"executable": seal.Measured, "environment": seal.Measured, "limits": seal.Measured,
		"descriptors": seal.Measured, "privileges": seal.Measured, "native code": seal.Measured,
		"landlock": seal.Assumed, "system calls": seal.Assumed, "imports": seal.Assumed, "type": seal.Assumed,
	} {
		if got[claim] != want {
			t.Errorf("%s is %q, want %s", claim, got[claim], want)
		}
	}
}

func TestRealDriftIsRefused(t *testing.T) {
	executor := testbin.Executor(t)
	hello := fmt.Sprintf(`printf '\1\%o\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'; read -r _`, wire.Version)
	for script, want := range map[string]string{
		`exec '` + executor + `' "$1" 2>"$0.log"`:                          "descriptor 2 is not the host's pipe",
		`X=1 exec '` + executor + `' "$1"`:                                 "environment is not empty",
		`exec '` + executor + `' 999999999`:                                "its limits are",
		`ulimit -d 99999; ulimit -f 9; ulimit -c 0; exec 7<"$0"; ` + hello: "descriptor 7 is open",
		`ulimit -d 99999; ulimit -f 9; ulimit -c 0; ` + hello:              "lacks the executor's seccomp filter",
		hello: "cannot measure",
	} {
		path := filepath.Join(t.TempDir(), "wrapper")
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		_, err := start(t.Context(), path, 1<<30)
		if fault.CauseOf(err) != fault.Seal || !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

// The host is this test again, in a process of its own and never as root.
func TestExecutorDiesWithItsHost(t *testing.T) {
	if dir := os.Getenv("HOST_DIR"); dir != "" {
		p := prepare(t, Config{Executor: filepath.Join(dir, "executor"), Cache: store.OpenCache(filepath.Join(dir, "cache"))}, []byte(wat("", spin)), u32)
		_, _, err := p.Run(t.Context(), Call{Log: onLog(func() { fmt.Println(p.all[0].cmd.Process.Pid) })})
		t.Fatal(err)
	}
	dir := t.TempDir()
	err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777))
	for name, from := range map[string]string{"host": os.Args[0], "executor": testbin.Executor(t)} {
		data, readErr := os.ReadFile(from)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, name), data, 0o755))
	}
	host := exec.Command(filepath.Join(dir, "host"), "-test.run=^"+t.Name()+"$")
	host.Dir, host.Env = dir, []string{"HOST_DIR=" + dir}
	if os.Getuid() == 0 {
		host.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, pipeErr := host.StdoutPipe()
	if err := errors.Join(err, pipeErr, host.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	running := func() bool {
		status, err := os.ReadFile("/proc/" + strings.TrimSpace(line) + "/status")
		return err == nil && !strings.Contains(string(status), "(zombie)")
	}
	was := running()
	_ = host.Process.Kill()
	_ = host.Wait()
	if !was {
		t.Fatalf("the host started no executor: %q", line)
	}
	for end := time.Now().Add(30 * time.Second); running(); time.Sleep(5 * time.Millisecond) { // the task's limit is a minute
		if time.Now().After(end) {
			t.Fatal("the executor outlived its host")
		}
	}
}
