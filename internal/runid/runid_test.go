package runid

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	ids := []string{"ab", "abc", "b1", "b2", "cd", "cd"}
	for name, want := range map[string]string{"ab": "ab", "abc": "abc", "c": "cd", "d": "", "": ""} {
		if got, err := Match(name, ids); got != want || err != nil {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
	if got, err := Match("b", ids); got != "" || err == nil || !strings.Contains(err.Error(), "runs, such as b1, b2") {
		t.Errorf("got %q, %v", got, err)
	}
}
