//go:build linux

package bench

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/receipt"
)

var (
	laneTrials = flag.Int("lane-trials", 0, "how many trials each signal of BenchmarkLanesChannel gets, in place of each case's own number")

	//go:embed testdata/sender.wat
	sender string
	//go:embed testdata/receiver.wat
	receiver string
)

// Only step a sees the signal, and only step b calls the service that guesses it.
const (
	lanesWIT = `package bench:lanes;
interface api {
  send: func(signal: u8) -> string;
  receive: func(fill: bool) -> u32;
  f: func(signal: u8, fill: bool) -> option<string>;
}`
	lanesTOML = `name = "lanes"
wit = "api.wit"
parallel = %t
services = { clock.url = "https://clock.example", other.url = "https://other.example" }
tasks.send = { wasm = "sender.wat", services = ["other"], timeout = "50ms" }
tasks.receive = { wasm = "receiver.wat", services = ["clock"] }

[functions.f]
returns = "a?"
steps.a = { task = "send", args.signal = "signal" }
steps.b = { task = "receive", args.fill = "fill" }
`
)

// signals are in the order of sender.wat's table.
var signals = []string{"none", "duration", "failure", "spinning", "memory", "output", "flood", "download"}

// views are the sets of measures that a guess is made from.
var views = []struct {
	name     string
	measures []string
}{
	{"times", []string{"first", "gap"}},
	{"counter", []string{"before", "after", "polls", "clock"}},
	{"cancel", []string{"races", "connections", "ticks"}},
	{"all", []string{"first", "gap", "before", "after", "polls", "clock", "races", "connections", "ticks"}},
}

// A laneCase is a way to run the two steps.
type laneCase struct {
	name, timing   string
	parallel, fill bool
	trials         int
}

// An observation is one call.
type observation struct {
	signal int
	seen   map[string]int64 // by the service; times are in nanoseconds
	full   bool             // whether the receiver had a full turn, which is not for the guess
}

// BenchmarkLanesChannel has one lane signal a bit, and another lane's service guess it.
// Half of a signal's trials are calls with no signal, which all the signals share.
func BenchmarkLanesChannel(b *testing.B) {
	program := filepath.Join(b.TempDir(), "observer")
	output(b, exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/observer"))
	for _, c := range []laneCase{
		{"turns", "turns", true, false, 2000},
		{"filling", "turns", true, true, 400},
		{"open", "open", true, false, 400},
		{"open-in-order", "open", false, false, 400},
		{"padded", "padded", true, false, 40},
	} {
		b.Run(c.name, func(b *testing.B) {
			// The sender's service would be on another machine, so it gets only idle processors here.
			clock, other := serve(b, program), serve(b, "chrt", "--idle", "0", program)
			p := build(b, files{"api.wit": lanesWIT, "cordon.toml": fmt.Sprintf(lanesTOML, c.parallel), "sender.wat": sender, "receiver.wat": receiver})
			f := p.prepare(b, "f", cordon.Options{Timing: c.timing, Routes: []string{"https://clock.example=" + clock, "https://other.example=" + other}})
			c.observe(b, f, clock, 0) // starts the executors
			var all []observation
			for _, n := range rand.New(rand.NewPCG(*trialSeed, 0)).Perm(max(cmp.Or(*laneTrials, c.trials)/2, 1) * len(signals)) {
				all = append(all, c.observe(b, f, clock, n%len(signals)))
			}
			for signal := 1; signal < len(signals); signal++ {
				b.Run(signals[signal], func(b *testing.B) { c.score(b, all, signal) })
			}
		})
	}
}

// serve starts an observer, and returns its URL.
func serve(b *testing.B, command ...string) string {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	check(b, err)
	out, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	b.Cleanup(func() { check(b, cmp.Or(in.Close(), cmd.Wait())) })
	url, err := bufio.NewReader(out).ReadString('\n')
	check(b, err)
	return strings.TrimSpace(url)
}

// observe makes one warm call. The service is told when it began.
func (c laneCase) observe(b *testing.B, f *cordon.Function, clock string, signal int) observation {
	input := fmt.Appendf(nil, `{"signal":%d,"fill":%t}`, signal, c.fill)
	began := time.Now().UnixNano()
	_, record, err := f.Call(b.Context(), input)
	check(b, err)
	took := time.Now().UnixNano() - began
	data, err := record.MarshalJSON()
	check(b, err)
	var r receipt.Receipt
	check(b, json.Unmarshal(data, &r))
	same(b, r.Timing+r.Steps[0].Name+r.Steps[1].Name, c.timing+"ab")
	if sent := r.Steps[0]; (sent.Cause == "trap") != (signals[signal] == "failure") {
		b.Fatalf("signalling by %s, the sender's outcome was %s %s", signals[signal], sent.Outcome, sent.Cause)
	}

	o := observation{signal: signal, full: r.Steps[1].FullTurns > 0}
	response, err := http.Get(clock + "/seen")
	check(b, err)
	defer response.Body.Close()
	check(b, json.NewDecoder(response.Body).Decode(&o.seen))
	if o.seen["gap"], o.seen["first"] = o.seen["second"]-o.seen["first"], o.seen["first"]-began; o.seen["first"] < 0 || o.seen["gap"] <= 0 {
		b.Fatalf("the kernel did not stamp the requests: %v", o.seen)
	}
	if testing.Verbose() {
		b.Logf("%s, %d µs, full turns %d and %d: %v", signals[signal], took/1000, r.Steps[0].FullTurns, r.Steps[1].FullTurns, o.seen)
	}
	return o
}

// score reports how well one signal was told from none.
func (c laneCase) score(b *testing.B, all []observation, signal int) {
	trialsOf := func(measures ...string) (trials []trial) {
		for _, o := range all {
			if o.signal == 0 || o.signal == signal {
				t := trial{bit: min(o.signal, 1)}
				for _, name := range measures {
					t.seen = append(t.seen, float64(o.seen[name]))
				}
				trials = append(trials, t)
			}
		}
		return trials
	}
	times, full := trialsOf("first", "gap"), 0.0
	for _, o := range all {
		if o.full && (o.signal == 0 || o.signal == signal) {
			full += 100 / float64(len(times))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(times)), "trials")
	b.ReportMetric(50+chance(len(times)), "%-most-by-chance")
	b.ReportMetric(full, "%-full")
	b.ReportMetric(shift(times, 0)/1000, "first-shift-µs")
	b.ReportMetric(shift(times, 1)/1000, "gap-shift-µs")
	for _, view := range views {
		guessed := accuracy(trialsOf(view.measures...))
		b.ReportMetric(guessed, "%-by-"+view.name)
		if !c.parallel && signals[signal] == "duration" && view.name == "times" && guessed < 100-chance(len(times))*2 {
			b.Errorf("the service guessed only %.1f%% of a plain delay, so the other figures show nothing", guessed)
		}
	}
}
