package task

import (
	"errors"
	"strings"
	"testing"
)

func TestNilSlicesAreEmptyLists(t *testing.T) {
	type inner struct{ L []string }
	type result struct {
		Name    string
		Bytes   []byte
		Option  *[]int
		Nested  []inner
		Variant map[string]any
	}
	var out strings.Builder
	err := run(func(args struct{ Name string }) (result, error) {
		return result{Name: args.Name, Nested: []inner{{}}, Variant: map[string]any{"ok": inner{}}}, nil
	}, strings.NewReader(`{"name":"<a>"}`), &out, &out)
	const want = `{"Name":"<a>","Bytes":"","Option":null,"Nested":[{"L":[]}],"Variant":{"ok":{"L":[]}}}` + "\n"
	if err != nil || out.String() != want {
		t.Errorf("got %s, %v", &out, err)
	}
}

func TestHTTPOutsideCordon(t *testing.T) {
	_, err := HTTP.Get("https://service.invalid/") //nolint:bodyclose // there is no response
	if err == nil || errors.Is(err, ErrDenied) || !strings.Contains(err.Error(), "replace task.HTTP.Transport") {
		t.Errorf("got %v", err)
	}
}
