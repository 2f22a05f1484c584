package serve

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

type counters [len(kinds)]atomic.Int64

// bounds are those of a histogram's buckets, in seconds.
var bounds = [...]float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 10, 60, 300}

type histogram struct {
	buckets [len(bounds) + 1]atomic.Int64
	sum     atomic.Int64 // in microseconds
}

func (h *histogram) observe(took time.Duration) {
	i, _ := slices.BinarySearch(bounds[:], took.Seconds())
	h.buckets[i].Add(1)
	h.sum.Add(took.Microseconds())
}

func (h *histogram) write(page *bytes.Buffer, name, labels string) {
	var count int64
	for i := range h.buckets {
		bound := "+Inf"
		if count += h.buckets[i].Load(); i < len(bounds) {
			bound = fmt.Sprint(bounds[i])
		}
		fmt.Fprintf(page, "%s_bucket{%s,le=%q} %d\n", name, labels, bound, count)
	}
	fmt.Fprintf(page, "%s_sum{%s} %g\n%[1]s_count{%[2]s} %[4]d\n", name, labels, float64(h.sum.Load())/1e6, count)
}

// metrics writes Prometheus's text format. Every label is fixed at launch, so no request can put a word in it.
func (s *Server) metrics(w http.ResponseWriter) {
	var page bytes.Buffer
	family := func(name, kind, help string) string {
		fmt.Fprintf(&page, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
		return name
	}
	name := family("cordon_call_seconds", "histogram", "Calls that reached a step, with their wait for room.")
	for _, path := range s.paths() {
		f := s.functions[path]
		for i, outcome := range []string{"ok", "error"} {
			f.seconds[i].write(&page, name, fmt.Sprintf("bundle=%q,function=%q,outcome=%q", f.bundle, f.name, outcome))
		}
	}
	name = family("cordon_errors_total", "counter", "Requests that were answered with an error.")
	for k := range kinds {
		fmt.Fprintf(&page, "%s{kind=%q} %d\n", name, kinds[k].name, s.errors[k].Load())
	}
	gauge := func(name, help string, n int64) { fmt.Fprintln(&page, family(name, "gauge", help), n) }
	gauge("cordon_calls", "Calls that are running or waiting.", s.queue.calls.held.Load())
	gauge("cordon_calls_limit", "How many calls may run or wait.", s.queue.calls.most)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(page.Bytes())
}
