//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// each runs a whole cordon call --each on rows copies of one line. It returns the time and the peak memory in MiB.
func (p *project) each(b *testing.B, function string, rows int, line, want string, flags ...string) (time.Duration, float64) {
	check(b, os.WriteFile(filepath.Join(p.dir, "rows.jsonl"), bytes.Repeat([]byte(line+"\n"), rows), 0o600))
	var out bytes.Buffer
	cmd := p.command(append([]string{"call", p.bundle, function, "--each", "rows.jsonl"}, flags...)...)
	cmd.Stdout = &out
	start := time.Now()
	peak := peakMemory(b, cmd)
	took := time.Since(start)
	same(b, fmt.Sprint(strings.Count(out.String(), `{"ok":`+want+"}\n")), fmt.Sprint(rows))
	return took, peak
}

// BenchmarkBatch sets a batch's rate beside that of warm calls through the Go
// API, of which it should reach 70%, and shows how it grows.
func BenchmarkBatch(b *testing.B) {
	p := buildGuest(b, addComponent)
	f := p.prepare(b, "f", cordon.Options{})
	for _, rows := range []int{10_000, 100_000} {
		took, peak := p.each(b, "f", rows, addInput, addResult)
		const calls = 10_000
		start := time.Now()
		for range calls {
			_, _, err := f.Call(b.Context(), []byte(addInput))
			check(b, err)
		}
		b.ReportMetric(time.Since(start).Seconds()/calls/(took.Seconds()/float64(rows)), fmt.Sprint("of-warm-rate-", rows))
		b.ReportMetric(took.Seconds()*1e6/float64(rows), fmt.Sprint("µs/row-", rows))
		b.ReportMetric(peak, fmt.Sprint("MiB-", rows))
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkBatchPadded has two services that are padded apart. It should take
// about 2 × rows / rate, and not rows × the time limit.
func BenchmarkBatchPadded(b *testing.B) {
	const rows, rate = 400, 40
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }))
	defer server.Close()
	b.Chdir("..")
	guest := testbin.Program(b, "example.com/cordon/internal/e2e/testdata/guest")
	b.Chdir("bench")
	p := build(b, files{"act.wasm": string(guest), "api.wit": `package bench:two;
		interface api { f: func(x: string, y: string) -> string; act: func(do: string, data: option<string>) -> string; }`,
		"cordon.toml": `name = "two"
		wit = "api.wit"
		services = { a.url = "https://a.example", b.url = "https://b.example" }
		tasks.a = { wasm = "act.wasm", signature = "act", services = ["a"], timeout = "1s" }
		tasks.b = { wasm = "act.wasm", signature = "act", services = ["b"], timeout = "1s" }
		[functions.f]
		returns = "b"
		steps.a = { task = "a", args = { do.value = "get https://a.example", data = "x?" } }
		steps.b = { task = "b", args = { do.value = "get https://b.example", data = "y?" } }`})
	took, _ := p.each(b, "f", rows, `{"x":"1","y":"2"}`, `"ok"`, fmt.Sprint("--rate=a=", rate), fmt.Sprint("--rate=b=", rate),
		"--route=https://a.example="+server.URL, "--route=https://b.example="+server.URL)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "s")
	b.ReportMetric(2*rows/rate, "target-s")
}
