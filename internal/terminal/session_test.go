//go:build unix

package terminal

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

func TestAGuestThatTakesNoInputCanBeLeft(t *testing.T) {
	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Skip(err)
	}
	defer keyboard.Close()
	defer tty.Close()
	quit := make(chan struct{})
	s := Open(tty, tty, func() { close(quit) })
	defer s.Close()

	_, _ = io.WriteString(keyboard, "a\n")
	got := make([]byte, 2)
	if _, err := io.ReadFull(s, got); err != nil || string(got) != "a\n" {
		t.Fatalf("got %q, %v", got, err)
	}
	// A guest can have the terminal type this much, by asking for the cursor's position.
	go func() { _, _ = io.WriteString(keyboard, strings.Repeat("\x1b[1;1R", 100_000)+"\x1d\x1d") }()
	select {
	case <-quit:
	case <-time.After(time.Minute):
		t.Fatal("Ctrl-] twice was not seen")
	}
	if _, err := s.Read(got); !errors.Is(err, io.EOF) {
		t.Errorf("after leaving, Read gave %v", err)
	}
}
