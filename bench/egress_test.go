//go:build linux

package bench

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// sized shrinks a size under -short, which only shows that a benchmark runs.
func sized(n int) int {
	if testing.Short() {
		return n / 16
	}
	return n
}

// networked returns the command that runs a Go client in a VM
// where url is routed to server.
func networked(b *testing.B, url string, server *httptest.Server) func(args ...string) *exec.Cmd {
	b.Cleanup(server.Close)
	p := empty(b)
	build := exec.Command("go", "build", "-o", filepath.Join(p.dir, "netclient"), "./internal/e2e/testdata/netclient")
	build.Dir, build.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	output(b, build)
	run := []string{"run", "-i", "--in", "netclient", "--allow-host", url, "--route", url + "=" + server.URL}
	if cert := server.Certificate(); cert != nil {
		check(b, os.WriteFile(filepath.Join(p.dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}), 0o600))
		run = append(run, "--ca", "ca.pem")
	}
	return func(args ...string) *exec.Cmd {
		return p.command(slices.Concat(run, []string{"--", "/in/netclient"}, args)...)
	}
}

// zeros answers /N with that many bytes.
func zeros(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", r.URL.Path[1:])
	size, _ := strconv.Atoi(r.URL.Path[1:])
	for block := make([]byte, 1<<20); size > 0; size -= len(block) {
		if _, err := w.Write(block[:min(size, len(block))]); err != nil {
			return
		}
	}
}

// rate returns the MB/s in a client's report of having read size bytes.
func rate(b *testing.B, report string, size int) float64 {
	var n int
	var seconds float64
	_, err := fmt.Sscan(report, &n, &seconds)
	check(b, err)
	same(b, fmt.Sprint(n), fmt.Sprint(size))
	return float64(n) / seconds / 1e6
}

// The bare stream is the same program reading its stdin, in the same machine.
func BenchmarkEgressAgainstBareStream(b *testing.B) {
	client := networked(b, "http://big.test", httptest.NewServer(http.HandlerFunc(zeros)))
	size := sized(512 << 20)
	source, err := os.Create(filepath.Join(b.TempDir(), "zeros"))
	check(b, err)
	defer source.Close()
	check(b, source.Truncate(int64(size)))
	var bare, web []float64
	for range 3 {
		_, err := source.Seek(0, io.SeekStart)
		check(b, err)
		cmd := client("stdin")
		cmd.Stdin = source
		bare = append(bare, rate(b, output(b, cmd), size))
		web = append(web, rate(b, output(b, client("download", "big.test", fmt.Sprint("/", size))), size))
	}
	slices.Sort(bare)
	slices.Sort(web)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare[1], "bare-MB/s")
	b.ReportMetric(web[1], "http-MB/s")
	b.ReportMetric(web[1]/bare[1], "share")
	b.ReportMetric(0.5, "least-share")
}

// The server answers no request until it has them all.
func BenchmarkEgressManyConnections(b *testing.B) {
	const count = 500
	var arrived atomic.Int32
	all := make(chan struct{})
	client := networked(b, "https://crowd.test", httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
			fmt.Fprint(w, "ok")
		case <-r.Context().Done():
		}
	})))
	start := time.Now()
	same(b, output(b, client("crowd", "https://crowd.test", fmt.Sprint(count))), fmt.Sprint(count))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(start).Seconds(), "s-for-500")
}

func BenchmarkEgressMemory(b *testing.B) {
	client := networked(b, "http://big.test", httptest.NewServer(http.HandlerFunc(zeros)))
	for _, size := range []int{sized(128 << 20), sized(2 << 30)} {
		var report strings.Builder
		cmd := client("download", "big.test", fmt.Sprint("/", size))
		cmd.Stdout = &report
		b.ReportMetric(peakMemory(b, cmd), fmt.Sprintf("peak-MiB-for-%d-MiB", size>>20))
		rate(b, report.String(), size)
	}
	b.ReportMetric(0, "ns/op")
}
