//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/testbin"
)

// A project is a folder with an endorsed x.cordon.
type project struct {
	b        *testing.B
	dir, bin string
}

func newProject(b *testing.B, files map[string]string) project {
	p := project{b, b.TempDir(), testbin.Bin(b)}
	files["guest.wasm"] = string(testbin.Program(b, guestPackage))
	for name, content := range files {
		p.write(name, content)
	}
	built, err := p.command("build", "-o", "x.cordon").CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, built)
	}
	if out, err := p.command("endorse", "x.cordon", "--identity", string(identityPattern.Find(built))).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return p
}

func (p project) write(name, content string) {
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o600); err != nil {
		p.b.Fatal(err)
	}
}

func (p project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, "cordon"), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"CORDON_HOME=" + p.dir, "CORDON_CACHE=" + testbin.Cache(p.b)}
	return cmd
}

// call runs f on input.json, with each NAME.example routed to /NAME of a
// service that hands every request, and the pid of cordon, to seen.
func (p project) call(seen func(path string, pid int), names ...string) (output string) {
	cmd := p.command("call", "x.cordon", "f", "--input", "input.json")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen(strings.Trim(r.URL.Path, "/"), cmd.Process.Pid)
	}))
	defer server.Close()
	for _, name := range names {
		cmd.Args = append(cmd.Args, fmt.Sprintf("--route=https://%s.example=http://%s/%[1]s", name, server.Listener.Addr()))
	}
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		p.b.Fatal(err)
	}
	server.Start()
	if err := cmd.Wait(); err != nil {
		p.b.Fatalf("%v: %s", err, &out)
	}
	return out.String()
}

// BenchmarkShift times the gap between two requests, as colluding services
// would, while the padded step between them misbehaves. shift-ms is the mean
// gap less that of a step that succeeds; control is that step again.
func BenchmarkShift(b *testing.B) {
	p := newProject(b, map[string]string{
		"api.wit": `package test:shift; interface api { act: func(do: string) -> string; f: func(do: string) -> option<string>; }`,
		"cordon.toml": `name = "shift"
wit = "api.wit"
services = { early.url = "https://early.example", middle.url = "https://middle.example", later.url = "https://later.example" }
tasks.early = { wasm = "guest.wasm", signature = "act", services = ["early"] }
tasks.middle = { wasm = "guest.wasm", signature = "act", services = ["middle"], timeout = "750ms", memory = "64MiB", max-output = "1MiB" }
tasks.later = { wasm = "guest.wasm", signature = "act", services = ["later"] }
[functions.f]
returns = "b?"
steps.a = { task = "early", args.do = { value = "get https://early.example/" } }
steps.b = { task = "middle", args.do = "do" }
steps.c = { task = "later", args.do = { value = "get https://later.example/" } }
`})
	gap := func(b *testing.B, do string) time.Duration {
		p := project{b, p.dir, p.bin}
		p.write("input.json", fmt.Sprintf(`{"do": %q}`, do))
		arrivals := make(chan time.Time, 2)
		out := p.call(func(path string, pid int) {
			if path == "middle" {
				go func() { _ = killBusyChild(pid) }() // if it misses, the step times out
			} else {
				arrivals <- time.Now()
			}
		}, "early", "middle", "later")
		if len(arrivals) != 2 || strings.Contains(out, `step "b" failed`) == (do == "echo") {
			b.Fatalf("%d requests: %s", len(arrivals), out)
		}
		early := <-arrivals
		return (<-arrivals).Sub(early)
	}
	for _, c := range [][2]string{
		{"control", "echo"}, {"spin", "spin"}, {"sleep", "sleep"}, {"memory", "hoard"}, {"flood", "flood"},
		{"type", "mistype"}, {"killed", "get https://middle.example/; spin"},
	} {
		b.Run(c[0], func(b *testing.B) {
			var shift time.Duration
			for b.Loop() {
				shift += gap(b, c[1]) - gap(b, "echo")
			}
			b.ReportMetric(shift.Seconds()*1000/float64(b.N), "shift-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkMemory passes a 50 MB input to a task that reads all of it and keeps
// none. A last step calls a service, which reads the processes' peaks.
func BenchmarkMemory(b *testing.B) {
	const size, record = 50_000_000, `{"sku":"teapot","grams":900}`
	for _, c := range []struct{ name, wit, path, json string }{
		{"string", "string", "data", `"` + strings.Repeat("x", size) + `"`},
		{"records", "list<item>", "data", "[" + strings.Repeat(record+",", size/(len(record)+1)) + record + "]"},
		{"field", "list<item>", "data[].sku", "[" + strings.Repeat(record+",", size/(len(record)+1)) + record + "]"},
	} {
		b.Run(c.name, func(b *testing.B) {
			argument := c.wit
			if c.path != "data" {
				argument = "list<string>"
			}
			p := newProject(b, map[string]string{
				"input.json": `{"data":` + c.json + `}`,
				"drain.wat":  drain,
				"api.wit": fmt.Sprintf(`package test:memory; interface api { record item { sku: string, grams: u32 }
					act: func(do: string) -> string; drain: func(data: %s) -> u32; f: func(data: %s) -> string; }`, argument, c.wit),
				"cordon.toml": fmt.Sprintf(`name = "memory"
wit = "api.wit"
services.probe.url = "https://probe.example"
tasks.drain = { wasm = "drain.wat", timeout = "1m" }
tasks.act = { wasm = "guest.wasm", services = ["probe"] }
[functions.f]
returns = "b"
steps.a = { task = "drain", args.data = %q }
steps.b = { task = "act", when = "a", args.do = { value = "get https://probe.example/" } }
`, c.path)})
			var caller, executor float64
			for b.Loop() {
				p.call(func(_ string, pid int) {
					caller = max(caller, peak(pid))
					for _, child := range children(pid) {
						executor = max(executor, peak(child))
					}
				}, "probe")
			}
			if caller == 0 || executor == 0 {
				b.Fatal("the peaks were not read")
			}
			b.ReportMetric(caller/size, "x-input")
			b.ReportMetric(caller/1e6, "cordon-MB")
			b.ReportMetric(executor/1e6, "executor-MB")
		})
	}
}

// peak returns the most bytes that a process has had resident.
func peak(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(line, &kib) // a process that is gone counts as 0
	return kib * 1024
}

const drain = `(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 2)
  (data (i32.const 0) "\00\00\01\00\00\00\01\00" "\14\00\00\00\01\00\00\00" "\00\00\00\00" "0")
  (func (export "_start")
    (loop $more
      (if (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16)) (then unreachable))
      (br_if $more (i32.load (i32.const 16))))
    (drop (call $write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 16)))))`
