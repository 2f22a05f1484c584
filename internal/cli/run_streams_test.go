package cli

import (
	"strings"
	"testing"

	"example.com/cordon/internal/event"
)

func TestTheFlagsForDenialsCanBePasted(t *testing.T) {
	var out strings.Builder
	d := runDisplay{to: &out}
	d.show(event.Event{Kind: event.Denial, Request: "GET https://a.example/1", Allow: "https://a.example"})
	d.show(event.Event{Kind: event.Denial, Request: "GET https://b.example/x", Allow: "https://b.example/$(id)'"})
	d.sumUp(3)
	if got := out.String(); strings.Count(got, "\n") != 3 || !strings.HasSuffix(got, `add: --allow-host a.example --allow-host 'b.example/$(id)'\'''`+"\n") {
		t.Errorf("got %s", got)
	}
}
