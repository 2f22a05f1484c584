package app

import (
	"io"
	"testing"
)

func TestSpoolKeepsOrderWithoutWaitingForItsReader(t *testing.T) {
	r, w := io.Pipe()
	log, flush := (&logger{w: w}).spooled()
	task := taskLog{to: log, step: "s"}
	_, _ = io.WriteString(&task, "one\ntwo") // nothing reads yet
	task.close()
	log.notice("three")
	go func() {
		flush()
		w.Close()
	}()
	got, err := io.ReadAll(r)
	if want := "[s] one\n[s] two\ncordon: three\n"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
