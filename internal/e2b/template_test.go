package e2b

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/store"
)

func TestARequestOnlyNarrowsItsTemplate(t *testing.T) {
	granted := []string{"api.test", "*.cdn.test", "http://old.test:8080/v1"}
	template, err := newTemplate(Template{Name: "t", Command: cordon.Command{AllowHosts: granted, CPUs: 2}})
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]any{ // the hosts that are left, or a status
		`{}`:                              strings.Join(granted, " "),
		`{"allow_internet_access":true}`:  strings.Join(granted, " "),
		`{"allow_internet_access":false}`: "",

		`{"network":{"denyOut":["0.0.0.0/0"]}}`:                           "",
		`{"network":{"denyOut":["API.test","absent.test"]}}`:              "*.cdn.test http://old.test:8080/v1",
		`{"network":{"denyOut":["*.cdn.test","a.cdn.test","old.test"]}}`:  "api.test",
		`{"network":{"denyOut":["0.0.0.0/0"],"allowOut":["a.cdn.test"]}}`: "https://a.cdn.test:443",
		`{"network":{"allowOut":["old.test"]}}`:                           "http://old.test:8080/v1",
		`{"network":{"allowOut":["api.test"],"denyOut":["api.test"]}}`:    "",

		`{"network":{"allowOut":["other.test"]}}`:  403,
		`{"network":{"allowOut":["*.api.test"]}}`:  403,
		`{"network":{"allowOut":["0.0.0.0/0"]}}`:   501,
		`{"network":{"allowOut":["api.test:81"]}}`: 501,
		`{"network":{"allowOut":["a b"]}}`:         400,
		`{"network":{"denyOut":["a.cdn.test"]}}`:   501,
		`{"network":{"denyOut":["192.0.2.1"]}}`:    501,
		`{"network":{"allowPublicTraffic":true}}`:  501,
		`{"memoryMB":513}`:                         403,
		`{"memoryMB":-1}`:                          400,
		`{"cpuCount":3}`:                           403,
	} {
		var n narrowing
		if err := json.Unmarshal([]byte(request), &n); err != nil {
			t.Fatal(err)
		}
		c, whole, err := template.narrow(n)
		got := any(strings.Join(c.AllowHosts, " "))
		if err != nil {
			got = statusOf(err)
		} else if whole != slices.Equal(c.AllowHosts, granted) {
			t.Errorf("%s: whole is %v", request, whole)
		}
		if got != want {
			t.Errorf("%s: got %v (%v), want %v", request, got, err, want)
		}
	}
	if c, whole, err := template.narrow(narrowing{CPUs: 1, MemoryMB: 256}); c.CPUs != 1 || c.Memory != 256<<20 || whole || err != nil {
		t.Errorf("a smaller sandbox has %d processors and %d bytes: %v, %v", c.CPUs, c.Memory, whole, err)
	}
}

func TestATemplatesTimeoutBoundsEachRun(t *testing.T) {
	template, _ := newTemplate(Template{Command: cordon.Command{Timeout: time.Minute}})
	started := time.Now().Add(-40 * time.Second)
	if d, err := template.lifetime(nil, started); d > 20*time.Second || err != nil {
		t.Errorf("by default it has %v more: %v", d, err)
	}
	for _, seconds := range []int64{21, 1 << 62, 0, -1} {
		if d, err := template.lifetime(&seconds, started); err == nil {
			t.Errorf("asking for %d seconds gives %v", seconds, d)
		}
	}
}

func TestTheGoldenRecordIsReadAndWrittenAgain(t *testing.T) {
	const golden = "testdata/v1/e2b-golden.json"
	b := (&Server{dir: t.TempDir()}).newSandbox("e2b-again")
	if err := store.ReadJSON(golden, &b.record); err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(b.record).Fields() {
		if value.IsZero() {
			t.Errorf("the golden file gives no %s", field.Name)
		}
	}
	err := b.save()
	want, _ := os.ReadFile(golden)
	if got, _ := os.ReadFile(b.path()); !bytes.Equal(got, want) {
		t.Errorf("it is now written as:\n%s\n%v", got, err)
	}
}
