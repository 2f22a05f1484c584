package agent

import "testing"

func TestSignalNamed(t *testing.T) {
	for name, want := range map[string]int{"SIGQUIT": 3, "int": 2, "28": 28, "SIGRTMIN+3": 37, "": 0, "SIGNONE": 0, "65": 0, "-9": 0} {
		if got := signalNamed(name); int(got) != want {
			t.Errorf("%q: got %d, want %d", name, got, want)
		}
	}
}
