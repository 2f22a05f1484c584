//go:build full

package serve

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestFullATypeScriptClientIsGeneratedFromOpenAPI(t *testing.T) {
	modules, dir := must(filepath.Abs("../../tools/openapi/node_modules")), t.TempDir()
	if _, err := os.Stat(modules); err != nil {
		t.Fatal("run make openapi first:", err)
	}
	w := start(t, Config{})
	document := w.page("/openapi.json").body
	check(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	for name, content := range map[string]string{
		"openapi.json": document,
		"broken.json":  strings.ReplaceAll(document, `"in":"header"`, `"in":"nowhere"`),
		"client.mts":   string(must(os.ReadFile("testdata/client.mts"))),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for _, step := range []struct {
		command, want string
		fails         bool
	}{
		{"node_modules/.bin/validate-api openapi.json", `"valid": true`, false},
		{"node_modules/.bin/validate-api broken.json", `"valid": false`, true},
		{"node_modules/.bin/openapi-typescript openapi.json -o api.d.ts", "", false},
		{"node_modules/.bin/tsc --strict --skipLibCheck --target es2022 --module nodenext client.mts", "", false},
		{"client.mjs " + w.listener.URL + " " + token, "42 HI 400 input\n", false},
	} {
		cmd := exec.CommandContext(t.Context(), "node", strings.Fields(step.command)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "NO_COLOR=1")
		if out, err := cmd.CombinedOutput(); (err != nil) != step.fails || !strings.Contains(string(out), step.want) {
			t.Fatalf("%s: %v\n%s", step.command, err, out)
		}
	}
}
