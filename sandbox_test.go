//go:build linux

package cordon_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon"
)

func ExampleCreateSandbox() {
	ctx := context.Background()
	box, err := cordon.CreateSandbox(ctx, config, "example", cordon.Command{}, cordon.SandboxOptions{Tied: true})
	if err != nil {
		log.Panic(err)
	}
	defer func() { _, _ = box.Remove(ctx, true) }()

	fmt.Println(box.Exec(ctx, cordon.Process{Args: []string{"sh", "-c", "echo from yesterday > /note"}}))
	if err := errors.Join(box.Stop(ctx), box.Start(ctx)); err != nil {
		log.Panic(err)
	}
	fmt.Println(box.Exec(ctx, cordon.Process{Args: []string{"cat", "/note"}, Stdout: os.Stdout}))
	// Output:
	// 0 <nil>
	// from yesterday
	// 0 <nil>
}

func TestWhatOnlyTheAPIOfASandboxHas(t *testing.T) {
	ctx, cfg, work := t.Context(), config, t.TempDir()
	cfg.Home = t.TempDir()
	is := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	_, err := cordon.OpenSandbox(cfg, "dev")
	is(err, fs.ErrNotExist)
	_, err = cordon.CreateSandbox(ctx, cfg, "dev", cordon.Command{Args: []string{"sh"}}, cordon.SandboxOptions{Tied: true})
	is(err, cordon.ErrInvalid)
	box, err := cordon.CreateSandbox(ctx, cfg, "dev", cordon.Command{Work: work}, cordon.SandboxOptions{Tied: true})
	is(err, nil)
	defer func() { _, _ = box.Remove(ctx, true) }()

	sleep, signals := []string{"sleep", "600"}, make(chan syscall.Signal, 1)
	status, err := box.Exec(ctx, cordon.Process{Args: sleep, Signals: signals, Started: func(int) { signals <- syscall.SIGUSR1 }})
	if is(err, nil); status != 128+int(syscall.SIGUSR1) {
		t.Errorf("a signalled command has the status %d", status)
	}
	_, err = box.Exec(ctx, cordon.Process{Args: sleep, Timeout: 100 * time.Millisecond})
	is(err, cordon.ErrTimedOut)
	cancelled, cancel := context.WithCancel(ctx)
	defer cancel()
	if _, err = box.Exec(cancelled, cordon.Process{Args: sleep, Started: func(int) { cancel() }}); err == nil {
		t.Error("a cancelled command has no error")
	}
	var out strings.Builder
	_, err = box.Exec(ctx, cordon.Process{Args: []string{"sh", "-c", "pidof sleep; tee new.txt"}, Stdin: strings.NewReader("hello\n"), Stdout: &out})
	if is(err, nil); out.String() != "hello\n" {
		t.Errorf("got %q, want stdin and no process left", out.String())
	}

	target := t.TempDir()
	_, err = box.CopyOut(ctx, "absent", target)
	is(err, fs.ErrNotExist)
	copied, err := box.CopyOut(ctx, "new.txt", target)
	if is(err, nil); copied != filepath.Join(target, "new.txt") {
		t.Errorf("the copy is at %s", copied)
	}
	summary, err := box.Apply(ctx)
	is(err, nil)
	if data, _ := os.ReadFile(filepath.Join(work, "new.txt")); summary.Added != 1 || string(data) != "hello\n" {
		t.Errorf("applied %v, and the file has %q", summary, data)
	}

	is(box.Stop(ctx), nil)
	_, err = box.Exec(ctx, cordon.Process{Args: sleep})
	is(err, cordon.ErrStopped)
	all, err := cordon.Sandboxes(ctx, cfg)
	if is(err, nil); len(all) != 1 || all[0].State != "stopped" || all[0].Work != work {
		t.Errorf("the sandboxes are %+v", all)
	}
}
