package text_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/text"
)

func TestDecodeJSON(t *testing.T) {
	for data, want := range map[string]string{
		`{"version":1,"wait":5,"counts":{"a":2}}` + "\r\n": "{1 5ns map[a:2]}",
		`{"version":1,"counts":null}`:                      "{1 0s map[]}",
		`{"version":1,"other":1}`:                          `unknown key "other"`,
		`{"version":1,"\u001b":1}`:                         `unknown key "\x1b"`,
		`{"version":1,"Wait":1}`:                           `unknown key "Wait"`,
		`{"version":1,"counts":{"a":2,"a":0}}`:             "duplicate object member name at byte 29",
		`{"version":1,"counts":{"a":null}}`:                `the value at "/counts/a" has the wrong type`,
		`{"version":1,"wait":"5s"}`:                        `the value at "/wait" has the wrong type`,
		`{"version":1}{}`:                                  "after top-level value",
		`{"version":1`:                                     "unexpected EOF",
		``:                                                 "unexpected EOF",
		`null`:                                             "not a JSON object",
		`{}`:                                               "no valid version",
		`{"version":2}`:                                    "it has version 2, from a later release",
		`{"other":1,"version":3}`:                          "it has version 3, from a later release",
	} {
		var v struct {
			Version int            `json:"version"`
			Wait    time.Duration  `json:"wait"`
			Counts  map[string]int `json:"counts"`
		}
		err := text.DecodeJSON([]byte(data), &v)
		got := fmt.Sprint(v)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || errors.Is(err, text.ErrLater) != strings.Contains(want, "later") {
			t.Errorf("%s: got %s, want %s", data, got, want)
		}
	}
	if err := text.DecodeJSON([]byte(`{}`), new(struct{})); err != nil {
		t.Errorf("a format with no version: %v", err)
	}
}
