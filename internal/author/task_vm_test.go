package author

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// vmProject is the shipping project, with both tasks in VMs and these keys for locate.
func vmProject(t *testing.T, keys string) string {
	changed := edited("[tasks.locate]\nwasm = \"bin/task.wasm\"", "[tasks.locate]\n"+keys, `wasm = "bin/task.wasm"`, `command = ["true"]`)
	changed["task/lib/main.py"], changed["task/.env"], changed["task/old.cordon"] = "print(1)", "KEY=1", "x"
	return project(t, changed)
}

func TestVMTask(t *testing.T) {
	pinned := "example.com/python@" + string(digest.Of(nil))
	var notices string
	tools := Tools{
		Image: func(_ context.Context, name string) (string, error) {
			return map[string]string{"python:3": pinned}[name], nil
		},
		Notice: func(format string, args ...any) { notices += fmt.Sprintf(format, args...) },
	}
	dir := vmProject(t, "command = ['sh', '-c', '', 'sh']\nimage = 'python:3'\nfiles = 'task'\ncpus = 2\ndisk = '1GiB'")
	b, err := Build(t.Context(), dir, tools)
	if err != nil {
		t.Fatal(err)
	}
	tasks := b.Contract.Tasks()
	locate, price := tasks["locate"], tasks["price"]
	if !slices.Equal(locate.Command, []string{"sh", "-c", "", "sh"}) || locate.Image != pinned || locate.CPUs != 2 || locate.Disk != 1<<30 || locate.Tier != 1 {
		t.Errorf("locate is %+v", locate)
	}
	if price.Kind != contract.VM || price.Image != "" || price.Files != "" || price.Tier != 0 || price.Limits.Timeout != 10*time.Minute {
		t.Errorf("price is %+v", price)
	}
	var names []string
	r := tar.NewReader(bytes.NewReader(b.Blob(locate.Files)))
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		names = append(names, h.Name)
	}
	if !slices.Equal(names, []string{"lib/", "lib/main.py"}) || !strings.Contains(notices, ".env") {
		t.Errorf("files %q, notices %q", names, notices)
	}
	main := filepath.Join(dir, "task/lib/main.py")
	if err := errors.Join(os.Chtimes(main, time.Time{}, time.Unix(1e9, 0)), os.Chmod(main, 0o664)); err != nil {
		t.Fatal(err)
	}
	if again, err := Build(t.Context(), dir, tools); err != nil || again.Contract.Identity() != b.Contract.Identity() {
		t.Errorf("a file's time or permissions changed the identity: %v", err)
	}
}

func TestVMTaskFlaws(t *testing.T) {
	const command = "command = ['true']\n"
	tools := Tools{Image: func(context.Context, string) (string, error) { return "", errors.New("no such tag") }}
	for keys, want := range map[string]string{
		"command = 'python3 x.py'":    "a list of words",
		"command = []":                "empty",
		"command = ['sleep', 1]":      "only strings",
		"image = 'python'":            "command is missing",
		command + "wasm = 'x.wasm'":   "not both",
		command + "image = 'python'":  "no such tag",
		command + "files = 'api.wit'": "not a folder",
		command + "cpu = 2":           `"cpus"`,
		command + "cpus = 4294967297": "cpus must be",
		command + "tier = 257":        "tier must be",
		command + "tier = 0":          "tier",
		command + "memory = '16MiB'":  "at least",
	} {
		_, err := Build(t.Context(), vmProject(t, keys), tools)
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "cordon.toml:") {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
}

func TestAServiceThatAVMCannotReachIsRefused(t *testing.T) {
	changed := edited("[tasks.locate]\nwasm = \"bin/task.wasm\"", "[tasks.locate]\ncommand = ['true']", `wasm = "bin/task.wasm"`, `command = ["true"]`, "geo.example.com", "db.localhost")
	if _, err := Build(t.Context(), project(t, changed), Tools{}); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "only by name") || !strings.Contains(err.Error(), "cordon.toml:") {
		t.Errorf("got %v", err)
	}
}
