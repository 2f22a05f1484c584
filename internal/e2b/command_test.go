package e2b

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.com/cordon"
)

func TestAStartNeedsAProcessID(t *testing.T) {
	cmd := newCommand(config{}, "")
	cmd.begin(0)
	cmd.begin(-1)
	select {
	case <-cmd.started:
		t.Fatal("it has started with no process ID")
	default:
	}
	cmd.begin(7)
	cmd.begin(8)
	if <-cmd.started; cmd.pid.Load() != 7 {
		t.Errorf("its process ID is %d", cmd.pid.Load())
	}
}

func TestRunningCommandsAreBoundedInBytes(t *testing.T) {
	l := newLife(t.Context())
	l.commands = []*command{{size: maxHeld / 2}, {size: maxHeld / 2}}
	if err := l.run(nil, &command{size: 1}, cordon.Process{}, nil); statusOf(err) != http.StatusTooManyRequests {
		t.Errorf("one byte more: %v", err)
	}
}

func TestCommandsAreListedForOneClientAtATime(t *testing.T) {
	l := newLife(t.Context())
	first, sent := context.WithCancel(t.Context())
	defer sent()
	if _, err := (&call{life: l, ctx: first}).listCommands(struct{}{}); err != nil {
		t.Fatal(err)
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	if _, err := (&call{life: l, ctx: gone}).listCommands(struct{}{}); !errors.Is(err, context.Canceled) {
		t.Errorf("while the first is being sent: %v", err)
	}
	sent()
	if _, err := (&call{life: l, ctx: t.Context()}).listCommands(struct{}{}); err != nil {
		t.Errorf("after it: %v", err)
	}
}

func TestErrorsOfThisMachineAreToldFromAGuests(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	_, ofFile := os.Open(absent)
	_, ofSocket := net.Dial("unix", absent)
	for err, want := range map[error]bool{ofFile: true, ofSocket: true, syscall.ENOENT: false, errNoCommand: false} {
		if isOfThisMachine(fmt.Errorf("calling: %w", err)) != want {
			t.Errorf("%v: want %v", err, want)
		}
	}
}
