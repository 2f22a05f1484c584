package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadEnvFiles(t *testing.T) {
	const clean = `["A=1" "B=é"]`
	for content, want := range map[string]string{
		"A=1\nB=é\n":                          clean,
		"\ufeffA=1\r\n\r\n# note\r\nB=é":      clean,
		"  # note\r\tA=1\r \r\ufeffB=é\r":     clean,
		"\xff\xfeA\x00=\x001\x00\r\x00\n\x00": `["A=1"]`,
		"A= x=y # z \nB=\nC='$A'":             `["A= x=y # z " "B=" "C='$A'"]`,
		"":                                    `[]`,
		"A=1\r\nhunter2":                      "env:2: write NAME=VALUE, on one line",
		"export A=hunter2":                    `env:1: write NAME=VALUE, with no "export"`,
		"A = hunter2":                         "no space",
		"=hunter2":                            "env:1: write NAME=VALUE",
		"A=hunter2\xe9":                       "env:1: byte 0xe9 is not UTF-8",
	} {
		path := filepath.Join(t.TempDir(), "env")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		env, err := readEnvFiles([]string{path})
		got := fmt.Sprintf("%q", env)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}
