//go:build linux

package bench

import (
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"example.com/cordon/internal/receipt"
)

var (
	trialCount = flag.Int("trials", 200, "how many bits each cell of BenchmarkTimingChannel sends")
	trialSeed  = flag.Uint64("seed", 1, "orders those bits")

	//go:embed testdata/probe.wat
	probe string
	//go:embed testdata/signal.sh
	signalScript string
)

// Only step b sees the bit. The steps on each side of it call the clock. It has a
// service too, which it never calls, or it would run after them.
const (
	channelWIT = `package bench:channel;
interface api {
  probe: func() -> u32;
  signal: func(by: string, bit: bool) -> string;
  f: func(by: string, bit: bool) -> option<string>;
}`
	channelTOML = `name = "channel"
wit = "api.wit"
services = { clock.url = "https://clock.example", other.url = "https://other.example" }
tasks.probe = { wasm = "probe.wat", services = ["clock"] }
tasks.signal = { %s, services = ["other"] }

[functions.f]
returns = "b?"
steps.a = { task = "probe" }
steps.b = { task = "signal", args = { by = "by", bit = "bit" } }
steps.c = { task = "probe" }
`
)

// BenchmarkTimingChannel has a task signal one secret bit to a service that sees
// only when requests arrive. The service must guess it with --timing open, or the
// measure shows nothing, and must do no better than chance with padding.
func BenchmarkTimingChannel(b *testing.B) {
	for _, kind := range []struct{ name, task string }{
		{"wasm", `wasm = "signal.wasm", timeout = "250ms"`},
		{"vm", `command = ["sh", "signal.sh"], files = "tool", timeout = "2s"`},
	} {
		b.Run(kind.name, func(b *testing.B) {
			p := build(b, files{"api.wit": channelWIT, "cordon.toml": fmt.Sprintf(channelTOML, kind.task),
				"probe.wat": probe, "signal.wasm": program(b, "signal"), "tool/signal.sh": signalScript})
			for _, timing := range []string{"open", "padded"} {
				for _, by := range []string{"duration", "memory", "output"} {
					b.Run(timing+"/"+by, func(b *testing.B) { p.measureChannel(b, timing, by) })
				}
			}
		})
	}
}

func (p *project) measureChannel(b *testing.B, timing, by string) {
	const leastOpen, mostPadded = 90, 60
	if *trialCount < 2 {
		b.Fatal("-trials must be at least 2")
	}
	p.send(b, timing, by, 0) // fills the caches
	var trials []trial
	var overruns, load float64
	for _, bit := range shuffledBits(rand.New(rand.NewPCG(*trialSeed, 0)), *trialCount) {
		t, step := p.send(b, timing, by, bit)
		if trials = append(trials, t); step.Padded && step.OverrunMS > 0 {
			overruns++
		}
		load += loadAverage(b) / float64(*trialCount)
		if testing.Verbose() {
			b.Logf("bit %d, gaps %.3f and %.3f ms, %s %s", bit, t.seen[0], t.seen[1], step.Outcome, step.Cause)
		}
	}
	guessed, across, after := accuracy(trials), shift(trials, 0), shift(trials, 1)
	if timing == "open" && guessed < leastOpen || timing == "padded" && guessed > mostPadded {
		b.Fatalf("the service guessed %.1f%% of %d bits, with shifts of %.3f and %.3f ms, %v overruns and a load of %.1f; want at least %d%% if open, and at most %d%% if padded",
			guessed, len(trials), across, after, overruns, load, leastOpen, mostPadded)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(guessed, "%-guessed")
	b.ReportMetric(float64(len(trials)), "trials")
	b.ReportMetric(overruns, "overruns")
	b.ReportMetric(across, "across-shift-ms")
	b.ReportMetric(after, "after-shift-ms")
	b.ReportMetric(load, "load")
}

// loadAverage is the host's over the last minute. Load is noise, which can hide a leak.
func loadAverage(b *testing.B) float64 {
	var info syscall.Sysinfo_t
	check(b, syscall.Sysinfo(&info))
	return float64(info.Loads[0]) / (1 << 16)
}

// send makes one whole cordon call. The trial has the gap across the signalling
// step and the gap after it, in ms. The receipt's word on that step is not for the guess.
func (p *project) send(b *testing.B, timing, by string, bit int) (trial, receipt.Step) {
	const requests = 4
	arrivals := make(chan time.Time, 2*requests)
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrivals <- time.Now() }))
	defer service.Close()
	check(b, os.WriteFile(filepath.Join(p.dir, "input.json"), fmt.Appendf(nil, `{"by":%q,"bit":%t}`, by, bit == 1), 0o600))
	output(b, p.command("call", p.bundle, "f", "--input", "input.json", "--timing", timing, "--receipt", "receipt.json",
		"--route=https://clock.example="+service.URL, "--route=https://other.example="+service.URL+"/other"))
	if len(arrivals) != requests {
		b.Fatalf("%d requests arrived, not %d", len(arrivals), requests)
	}
	_, before, first, second := <-arrivals, <-arrivals, <-arrivals, <-arrivals

	data, err := os.ReadFile(filepath.Join(p.dir, "receipt.json"))
	check(b, err)
	var r receipt.Receipt
	check(b, json.Unmarshal(data, &r))
	same(b, r.Steps[1].Name, "b")
	return trial{bit, []float64{first.Sub(before).Seconds() * 1000, second.Sub(first).Seconds() * 1000}}, r.Steps[1]
}
