//go:build linux

package bench

import (
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"example.com/cordon"
)

var vendorRows = flag.Int("rows", 5000, "how many rows BenchmarkVendorsBatch has")

// Each of three vendors gets a field of its own. In chain, the third gets the first's answer.
const (
	vendorsWIT = `package bench:vendors;
interface api {
  record answers { a: string, b: string, c: string }
  ask: func(service: string, value: string) -> string;
  apart: func(x: string, y: string, z: string) -> answers;
  chain: func(x: string, y: string, z: string) -> answers;
}`
	vendorsTOML = `name = "vendors"
wit = "api.wit"
parallel = true
services = { a.url = "https://a.example", b.url = "https://b.example", c.url = "https://c.example" }
tasks.a = { wasm = "ask.wasm", signature = "ask", services = ["a"], memory = "64MiB" }
tasks.b = { wasm = "ask.wasm", signature = "ask", services = ["b"], memory = "64MiB" }
tasks.c = { wasm = "ask.wasm", signature = "ask", services = ["c"], memory = "64MiB" }

[functions.apart]
returns = { a = "a", b = "b", c = "c" }
steps.a = { task = "a", args = { service.value = "https://a.example", value = "x" } }
steps.b = { task = "b", args = { service.value = "https://b.example", value = "y" } }
steps.c = { task = "c", args = { service.value = "https://c.example", value = "z" } }

[functions.chain]
returns = { a = "a", b = "b", c = "c" }
steps.a = { task = "a", args = { service.value = "https://a.example", value = "x" } }
steps.b = { task = "b", args = { service.value = "https://b.example", value = "y" } }
steps.c = { task = "c", args = { service.value = "https://c.example", value = "a" } }
`
	vendorsInput = `{"x":"1","y":"2","z":"3"}`
	apartResult  = `{"a":"a1","b":"b2","c":"c3"}`
	chainResult  = `{"a":"a1","b":"b2","c":"ca1"}`
)

func buildVendors(b *testing.B) *project {
	return build(b, files{"api.wit": vendorsWIT, "cordon.toml": vendorsTOML, "ask.wasm": program(b, "ask")})
}

// vendors starts the three mocks, which answer in 100 ms, and returns the options that lead to them.
func vendors(b *testing.B, start func(http.Handler) *httptest.Server) (mocks []*httptest.Server, opts cordon.Options) {
	for _, name := range []string{"a", "b", "c"} {
		mock := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond)
			fmt.Fprint(w, name, r.FormValue("q")) //nolint:gosec // a mock on loopback
		}))
		b.Cleanup(mock.Close)
		mocks, opts.Routes = append(mocks, mock), append(opts.Routes, "https://"+name+".example="+mock.URL)
		if mock.TLS != nil {
			file := filepath.Join(b.TempDir(), "ca.pem")
			check(b, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600))
			opts.CAFiles = append(opts.CAFiles, file)
		}
	}
	return mocks, opts
}

// askPlainly does the work of apart or chain with no sandbox, on connections that it keeps.
func askPlainly(mocks []*httptest.Server, chain bool) string {
	var answers [3]string
	ask := func(i int, value string) {
		var answer []byte
		response, err := mocks[i].Client().Get(mocks[i].URL + "/?q=" + value)
		if err == nil {
			defer response.Body.Close()
			answer, err = io.ReadAll(response.Body)
		}
		if answers[i] = string(answer); err != nil {
			answers[i] = err.Error()
		}
	}
	var all sync.WaitGroup
	all.Go(func() {
		if ask(0, "1"); chain {
			ask(2, answers[0])
		}
	})
	all.Go(func() { ask(1, "2") })
	if !chain {
		all.Go(func() { ask(2, "3") })
	}
	all.Wait()
	return fmt.Sprintf(`{"a":%q,"b":%q,"c":%q}`, answers[0], answers[1], answers[2])
}

// BenchmarkVendors sets a warm call that takes turns beside a plain Go program.
func BenchmarkVendors(b *testing.B) {
	p := buildVendors(b)
	for _, c := range []struct {
		name, function, want string
		start                func(http.Handler) *httptest.Server
	}{
		{"http", "apart", apartResult, httptest.NewServer},
		{"tls", "apart", apartResult, httptest.NewTLSServer},
		{"http-chain", "chain", chainResult, httptest.NewServer},
		{"tls-chain", "chain", chainResult, httptest.NewTLSServer},
	} {
		b.Run(c.name, func(b *testing.B) {
			mocks, opts := vendors(b, c.start)
			f := p.prepare(b, c.function, opts)
			same(b, f.Describe().Timing, "turns")
			compare(b, 1.5, 15, 1, func() {
				result, _, err := f.Call(b.Context(), []byte(vendorsInput))
				check(b, err)
				same(b, string(result), c.want)
			}, func() { same(b, askPlainly(mocks, c.function == "chain"), c.want) })
		})
	}
}

// BenchmarkVendorsBatch sets a whole batch that takes turns, with no rate, beside the same with --timing open.
func BenchmarkVendorsBatch(b *testing.B) {
	p := buildVendors(b)
	_, opts := vendors(b, httptest.NewServer)
	seconds := func(rows int, timing string) float64 {
		flags := []string{"--timing", timing}
		for _, route := range opts.Routes {
			flags = append(flags, "--route", route)
		}
		took, _ := p.each(b, "apart", rows, vendorsInput, apartResult, flags...)
		return took.Seconds()
	}
	seconds(1, "open") // fills the cache
	turns, open := seconds(*vendorRows, "turns"), seconds(*vendorRows, "open")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(turns, "turns-s")
	b.ReportMetric(open, "open-s")
	b.ReportMetric(turns/open, "ratio")
	b.ReportMetric(1.5, "target-ratio")
}
