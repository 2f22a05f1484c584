package event

import (
	"fmt"
	"io"
	"testing"
)

func TestSpoolKeepsOrderWithoutWaitingForItsReader(t *testing.T) {
	r, w := io.Pipe()
	spooled, flush := Sink(func(e Event) { fmt.Fprintln(w, e) }).Spool()
	task := TaskLog{To: spooled, Step: "s"}
	_, _ = io.WriteString(&task, "one\ntwo\x1b") // nothing reads yet
	task.Close()
	spooled.Notice("three\n")
	go func() {
		flush()
		w.Close()
	}()
	got, err := io.ReadAll(r)
	if want := "[s] one\n[s] two\\x1b\ncordon: three\\n\n"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
