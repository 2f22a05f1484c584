package policy

import "testing"

// Later checks refuse such bytes too, so ParseService cannot show this one.
func TestBrokenUTF8IsNotVisible(t *testing.T) {
	if visible("a\xff") || !visible("aü") {
		t.Error("visible does not tell UTF-8 from other bytes")
	}
}
