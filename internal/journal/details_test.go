package journal

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestDetailsAreKeptAndForgotten(t *testing.T) {
	j := Open(t.TempDir())
	want := Details{Version: 1, Image: "node:22", Command: []string{"npm", "test"}, Denied: []string{"https://other.example"}}
	must(t, j.Keep("a1", want))
	must(t, j.Keep("a2", want))
	path, _ := j.detailsPath("a1")
	stored, _ := os.ReadFile(path)
	golden, err := os.ReadFile("testdata/details.json")
	if must(t, err); !bytes.Equal(stored, golden) {
		t.Errorf("stored as %s", stored)
	}
	must(t, j.Forget("a2"))
	if got, err := j.Details("a1"); err != nil || !reflect.DeepEqual(got, &want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := j.Details("a2"); got != nil || err != nil {
		t.Errorf("after Forget: %v, %v", got, err)
	}
	must(t, os.WriteFile(path, []byte("{"), 0o600))
	if _, err := j.Details("a1"); err == nil {
		t.Error("a damaged file was read")
	}
	must(t, j.ForgetAll())
	if got, err := j.Details("a1"); got != nil || err != nil {
		t.Errorf("after ForgetAll: %v, %v", got, err)
	}
	if j.Forget("../../ledger") == nil {
		t.Error("a path was taken for a run")
	}
}

func TestDeniedNamesAreBounded(t *testing.T) {
	var d Details
	for i := range 4 * maxDenied {
		d.Deny(fmt.Sprint(i/2, strings.Repeat("x", 1000)))
	}
	if len(d.Denied) != maxDenied || len(d.Denied[0]) != maxDeniedName || d.Denied[0] == d.Denied[1] {
		t.Errorf("%d names: %.9q", len(d.Denied), d.Denied)
	}
}
