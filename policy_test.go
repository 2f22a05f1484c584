package cordon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon"
)

func TestAPolicyBindsAPreparedFunction(t *testing.T) {
	f, home := prepare(t)
	set := func(text string) {
		if err := os.WriteFile(filepath.Join(home, "policy.toml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	set("timing = ['full']")
	wantTurnedAway(t.Context(), t, f, question, cordon.ErrRefused)

	set("log = true") // and the Config has no Journal
	_, receipt, err := f.Call(t.Context(), []byte(question))
	if err != nil {
		t.Fatal(err)
	}
	log, err := os.ReadFile(filepath.Join(home, "log", "log.jsonl"))
	if got := string(log); strings.Count(got, `"event":"begin"`) != 1 || strings.Count(got, `"event":"run"`) != 1 || !strings.Contains(got, receipt.Run()) {
		t.Errorf("the log should have this call alone: %s, %v", got, err)
	}
}
