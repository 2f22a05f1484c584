package component

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestHeaders has the C compiler compare our declarations with Wasmtime's own.
func TestHeaders(t *testing.T) {
	run := func(stdin, command string, args ...string) (string, error) {
		cmd := exec.Command(command, args...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	must := func(out string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return out
	}
	cc := strings.Fields(must(run("", "go", "env", "CC")))
	module := must(run("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/bytecodealliance/wasmtime-go/v48"))
	compile := func(source string) (string, error) {
		return run(source, cc[0], append(cc[1:], "-Werror", "-O1", "-I.", "-I"+filepath.Join(module, "build", "include"), "-S", "-o", "-", "-x", "c", "-")...)
	}
	const theirs, ours = "#include <wasmtime.h>\n", "#include \"types.h\"\n"

	must(compile(theirs + `#include "functions.h"`))
	if _, err := compile(theirs + "void wasmtime_component_val_delete(wasm_byte_vec_t *);"); err == nil {
		t.Error("the compiler accepts a wrong prototype")
	}

	types, err := os.ReadFile("types.h")
	if err != nil {
		t.Fatal(err)
	}
	var facts []string
	for _, m := range regexp.MustCompile(`#define (\w+)`).FindAllSubmatch(types, -1) {
		facts = append(facts, string(m[1]))
	}
	layouts := regexp.MustCompile(`\{(.*)\} (\w+);`).FindAllSubmatch(types, -1)
	if len(layouts) != strings.Count(string(types), "{") {
		t.Fatal("a typedef is not on one line")
	}
	for _, m := range layouts {
		facts = append(facts, fmt.Sprintf("sizeof(%s), _Alignof(%[1]s)", m[2]))
		for _, field := range regexp.MustCompile(`\b([a-z]\w*);`).FindAllSubmatch(m[1], -1) {
			facts = append(facts, fmt.Sprintf("offsetof(%s, %s), sizeof(((%[1]s *)0)->%[2]s)", m[2], field[1]))
		}
	}
	table := "const size_t facts[] = {" + strings.Join(facts, ",\n") + "};"
	if got, want := must(compile(ours+table)), must(compile(theirs+table)); got != want {
		t.Errorf("for %s\nours compile to\n%s\nand Wasmtime's to\n%s", table, got, want)
	}
}
