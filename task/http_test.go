package task

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestAPathKeepsItsEscapes(t *testing.T) {
	for path, want := range map[string]string{"/a%2Fb/c|d?e|": "/a%2Fb/c%7Cd?e|", "/@a%2f(b)": "/@a%2f(b)", "/é": "/%C3%A9", "/a": "/a"} {
		u, err := url.Parse("https://a.test" + path)
		if err != nil {
			t.Fatal(err)
		}
		if got := written(*u); got != "https://a.test"+want {
			t.Errorf("%s became %s, want %s", path, got, want)
		}
	}
}

func TestAHeaderThatIsNotUTF8IsRefused(t *testing.T) {
	_, err := open(&http.Request{URL: new(url.URL), Header: http.Header{"Name": {"caf\xe9"}}})
	if err == nil || !strings.Contains(err.Error(), "Name is not UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnIdleTaskWaitsLong(t *testing.T) {
	plain, cancellable := exchange{}, exchange{cancellable: true}
	got := [3]int32{plain.longestWait(1), plain.longestWait(2), cancellable.longestWait(1)}
	if want := [3]int32{idleWaitMillis, waitMillis, waitMillis}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
