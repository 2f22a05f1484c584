package cordon

import (
	"slices"
	"testing"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/receipt"
)

func TestOnlyDeniedNamesAreKeptAndNoneBehindAGate(t *testing.T) {
	for release, want := range map[*receipt.Release][]string{nil: {"https://a.test", "tcp://b.test:22"}, {}: nil} {
		h, err := Config{Home: t.TempDir(), Cache: t.TempDir()}.host()
		if err != nil {
			t.Fatal(err)
		}
		var w witness
		for _, request := range []string{"GET https://a.test/token", "PUT https://a.test/x://y", "connection to tcp://b.test:22", "a request with no URL"} {
			w.before(nil).Send(event.Event{Kind: event.Denial, Request: request})
		}
		w.keep(h, &receipt.Receipt{Run: "a1", Release: release})
		if d, err := h.Journal.Details("a1"); err != nil || !slices.Equal(d.Denied, want) {
			t.Errorf("got %q, %v; want %q", d.Denied, err, want)
		}
	}
}
