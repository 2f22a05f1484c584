package door

import "testing"

func TestAdmit(t *testing.T) {
	if admit("forged", 30) || admit("good", -1) || admit("good", 17) || !admit("good", 18) {
		t.Fail()
	}
}
