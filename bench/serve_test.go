//go:build linux

package bench

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var serveTime = flag.Duration("serve-time", time.Minute, "how long BenchmarkServeVendors keeps up its load")

// A server is a cordon serve of one function, with its log on.
type server struct {
	*testing.B
	pid              int
	url, input, want string
	client           *http.Client
}

func (p *project) serve(b *testing.B, route, input, want string, routes ...string) *server {
	cmd := p.command("serve", p.bundle, "--listen", "127.0.0.1:0", "--until-stdin-closes")
	for _, r := range routes {
		cmd.Args = append(cmd.Args, "--route", r)
	}
	cmd.Env, cmd.Stderr = append(cmd.Env, "CORDON_TOKEN=the-benchmark's-token"), os.Stderr
	in, err := cmd.StdinPipe()
	check(b, err)
	out, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200}}
	b.Cleanup(func() {
		client.CloseIdleConnections()
		check(b, cmp.Or(in.Close(), cmd.Wait()))
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	check(b, err)
	b.ReportMetric(0, "ns/op")
	return &server{b, cmd.Process.Pid, strings.TrimSpace(strings.TrimPrefix(line, "listening on ")) + "/v1/call/" + route, input, want, client}
}

// call reports whether it was served. Any other answer than the right one, or a 429 if mayBeBusy, fails the benchmark.
func (s *server) call(mayBeBusy bool) bool {
	r, _ := http.NewRequest(http.MethodPost, s.url, strings.NewReader(s.input))
	r.Header.Set("X-API-Key", "the-benchmark's-token")
	response, err := s.client.Do(r)
	if err != nil {
		s.Error(err)
		return false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	served := err == nil && strings.HasPrefix(string(body), `{"result":`+s.want+`,"run":"`)
	if !served && (!mayBeBusy || response.StatusCode != http.StatusTooManyRequests) {
		s.Errorf("got %s %s, %v", response.Status, body, err)
	}
	return served
}

// usage returns the resident memory of the server and its executors, and the processor
// time that they have used. The executors' pages of their one program file count once.
func (s *server) usage() (mib float64, cpu time.Duration) {
	var pages, program int
	all, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range all {
		data, _ := os.ReadFile(path) // it may have exited
		fields := strings.Fields(string(data[strings.LastIndex(string(data), ")")+1:]))
		field := func(n int) int { v, _ := strconv.Atoi(fields[n-3]); return v } // numbered as in proc(5)
		if len(fields) > 21 && (field(4) == s.pid || path == fmt.Sprintf("/proc/%d/stat", s.pid)) {
			var size, resident, ofFiles int
			statm, _ := os.ReadFile(path + "m")
			if _, _ = fmt.Sscan(string(statm), &size, &resident, &ofFiles); field(4) == s.pid {
				resident, program = resident-ofFiles, max(program, ofFiles)
			}
			pages += resident
			cpu += time.Duration(field(14)+field(15)+field(16)+field(17)) * 10 * time.Millisecond
		}
	}
	return float64((pages+program)*os.Getpagesize()) / (1 << 20), cpu
}

// BenchmarkServeComponent has 32 clients call a small component as fast as they are answered.
func BenchmarkServeComponent(b *testing.B) {
	const clients, each = 32, 300
	s := buildGuest(b, addComponent).serve(b, "bench/f", addInput, addResult)
	load := func(each int) {
		var all sync.WaitGroup
		for range clients {
			all.Go(func() {
				for i := 0; i < each && s.call(false); i++ {
					continue
				}
			})
		}
		all.Wait()
	}
	load(10)
	_, before := s.usage()
	start := time.Now()
	load(each)
	b.ReportMetric(clients*each/time.Since(start).Seconds(), "calls/s")
	b.ReportMetric(1000, "target-calls/s")
	_, after := s.usage()
	b.ReportMetric(float64((after-before).Microseconds())/(clients*each), "cpu-µs/call")
}

func serveVendors(b *testing.B) *server {
	p := buildVendors(b)
	_, opts := vendors(b, httptest.NewServer)
	return p.serve(b, "vendors/apart", vendorsInput, apartResult, opts.Routes...)
}

// BenchmarkServeVendors starts 50 calls a second, whether or not the earlier ones are
// answered, and times each from when it was due. Only one call's executors are warm at the start.
func BenchmarkServeVendors(b *testing.B) {
	const gap = time.Second / 50
	s := serveVendors(b)
	unloaded := make([]time.Duration, 15)
	for i := range unloaded {
		start := time.Now()
		s.call(false)
		unloaded[i] = time.Since(start)
	}
	_, before := s.usage()
	took := make([]time.Duration, *serveTime/gap)
	var all sync.WaitGroup
	var memory []float64
	var busy atomic.Int64
	start := time.Now()
	for i := range took {
		due := start.Add(time.Duration(i) * gap)
		time.Sleep(time.Until(due))
		all.Go(func() {
			if !s.call(true) {
				busy.Add(1)
			}
			took[i] = time.Since(due)
		})
		if i%50 == 49 {
			mib, _ := s.usage()
			memory = append(memory, mib)
		}
	}
	all.Wait()
	_, after := s.usage()
	b.ReportMetric(float64((after-before).Milliseconds())/float64(len(took)), "cpu-ms/call")
	warm := slices.Sorted(slices.Values(took[len(took)/6:])) // without the start, when executors are added
	b.ReportMetric(warm[len(warm)*99/100].Seconds()*1000, "warm-p99-ms")
	b.ReportMetric(median(unloaded).Seconds()*1000, "unloaded-ms")
	b.ReportMetric(median(took).Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(took[len(took)*99/100])/float64(median(unloaded)), "ratio")
	b.ReportMetric(2, "target-ratio")
	b.ReportMetric(float64(busy.Load()), "got-429")
	b.ReportMetric(slices.Max(memory), "peak-MiB")
	b.ReportMetric(memory[len(memory)-1]-memory[len(memory)/2], "MiB-gained-in-second-half")
	b.ReportMetric(1536, "target-MiB")
}

// BenchmarkServeBurst sends 200 calls at once to a server that has no executor yet.
func BenchmarkServeBurst(b *testing.B) {
	const calls = 200
	s := serveVendors(b)
	var all sync.WaitGroup
	var served atomic.Int64
	start := time.Now()
	for range calls {
		all.Go(func() {
			if s.call(true) {
				served.Add(1)
			}
		})
	}
	all.Wait()
	b.ReportMetric(time.Since(start).Seconds(), "s")
	b.ReportMetric(float64(served.Load()), "served")
	b.ReportMetric(float64(calls-served.Load()), "busy")
	mib, cpu := s.usage()
	b.ReportMetric(mib, "MiB-after")
	b.ReportMetric(cpu.Seconds(), "cpu-s")
}
