//go:build full && linux && amd64

package faults

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"example.com/cordon/internal/store"
)

// The scenarios of WebAssembly calls and batches.

var everyFault = []*fault{killCordon, killSandbox, fillDisk, failOnce}

// delivered counts the files in a folder. Each that does not say it is unfinished must have the content.
func (w world) delivered(dir, content string) (count int) {
	for name, found := range w.files(dir) {
		if !strings.HasPrefix(name, store.TempPrefix) {
			if count++; found != content {
				w.Errorf("%s/%s has %q", dir, name, found)
			}
		}
	}
	return count
}

// wasmCall delivers a file beside an earlier one, and replaces a receipt.
func wasmCall(w world) scenario {
	w.write("receipt.json", "{}")
	runs := w.logged("run")
	return scenario{
		args: with(callShout, "--out", "out", "--receipt", "receipt.json"), faults: everyFault, disks: []string{"out"},
		reaches: []string{`measure`, `tell pipe #3`, `write cache/scratch/`, `write out/`, `put home/log/`, `rename receipt.json`, `write stdout`},
		done: func(w world, stdout string) bool {
			var receipt struct{ Outcome string }
			w.decode(w.read("receipt.json"), &receipt)
			files := w.delivered("out", "HELLO\n")
			if stdout != "" && w.read(strings.Trim(stdout, "\"\n")) != "HELLO\n" {
				w.Errorf("the result names %s, which is not there", stdout)
			}
			if strings.Contains(w.read("stderr"), "cannot deliver") && !slices.Contains(slices.Collect(maps.Values(w.files("cache/scratch"))), "HELLO\n") {
				w.Error("a result that could not be delivered is lost")
			}
			return files > 1 && stdout != "" && receipt.Outcome == "ok" && w.logged("run") > runs
		},
	}
}

// firstCall is of an update, which its pin endorses and an executor compiles.
func firstCall(w world) scenario {
	w.check(os.RemoveAll(w.path("cache")))
	update := w.identity("update.cordon")
	return scenario{
		args: []string{"call", "update.cordon", "nothing"}, faults: everyFault,
		reaches: []string{`rename home/endorsements/\*.json`, `measure the sandbox #2`, `rename cache/.*json`},
		skip:    `home/log/.* #2`,
		done: func(w world, stdout string) bool {
			endorsed := w.endorsements()[update].Active()
			if endorsed && w.logged("auto-endorse") == 0 {
				w.Error("the endorsement is not in the log")
			}
			return endorsed && stdout == "null\n"
		},
	}
}

// batch has three rows, each of which makes a request. The service notes those in the world.
func batch(w world) scenario {
	service := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if _, err := os.MkdirTemp(w.path("requests"), ""); err == nil {
			fmt.Fprint(reply, r.URL.Path)
		}
	}))
	w.Cleanup(service.Close)
	w.check(os.Mkdir(w.path("requests"), 0o700))
	w.write("rows.csv", "do\nget https://api.example/1\nget https://api.example/2\nget https://api.example/3\n")
	const output = `{"ok":"/1"}` + "\n" + `{"ok":"/2"}` + "\n" + `{"ok":"/3"}` + "\n"
	args := []string{"call", "a.cordon", "act", "--each", "rows.csv", "--jobs", "1", "--route", "https://api.example=" + service.URL}
	return scenario{
		args: args, faults: []*fault{killCordon, killSandbox, fillDisk}, disks: []string{"home"},
		reaches: []string{`put home/batches/\*/0.index #3`, `write stdout`, `remove home/batches/`},
		skip:    `tell socket|home/log/|scratch`, // a request on its way could be noted in the next world
		done:    func(_ world, stdout string) bool { return stdout == output },
		again: func(w world) string {
			unsaved := strings.Contains(w.read("stderr"), "cannot save the batch's results")
			printed := strings.Count(w.read("stdout"), "\n") == 3 && !unsaved
			stdout, stderr, err := w.try(with(args, "--resume")...)
			requests, _ := os.ReadDir(w.path("requests"))
			switch {
			case printed || len(requests) == 0 && strings.Contains(stderr, "nothing to resume"):
				return w.cordon(args...)
			case err != nil:
				w.Errorf("--resume: %v\n%s", err, stderr)
			case len(requests) > 4 && !unsaved:
				w.Errorf("there were %d requests, though only a row in progress may be repeated", len(requests))
			}
			return stdout
		},
	}
}

// resumedBatch goes on from a kill just after its first row was saved.
func resumedBatch(w world) scenario {
	s := batch(w)
	w.suffer(s.args, killCordon, "put home/batches/*/0.data #2")
	requests, err := os.ReadDir(w.path("requests"))
	w.check(err)
	w.check(os.Remove(w.path("requests/" + requests[0].Name()))) // that of the row in progress
	s.args, s.replaces, s.only = with(s.args, "--resume"), `^home/batches/`, `home/batches/|stdout`
	s.reaches, s.disks = []string{`put home/batches/\*/0.index #2`, `write stdout`}, nil
	return s
}
