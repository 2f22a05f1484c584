//go:build linux

package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"example.com/cordon/internal/e2b"
)

// BenchmarkSandboxFromWarm makes the requests of an SDK that creates a sandbox and runs true, on loopback and with the log on.
func BenchmarkSandboxFromWarm(b *testing.B) {
	const refill = 3 * time.Second
	cfg := empty(b).Config
	cfg.Journal = true
	server, err := e2b.New(b.Context(), e2b.Config{Cordon: cfg, Templates: []e2b.Template{{Name: "box"}}, Warm: 2})
	check(b, err)
	defer server.Close()
	control, data := httptest.NewServer(server.Control()), httptest.NewServer(server.Data())
	defer control.Close()
	defer data.Close()
	ask := func(method, url string, header http.Header, body []byte, want string) []byte {
		r, err := http.NewRequest(method, url, bytes.NewReader(body))
		check(b, err)
		r.Header = header
		answer, err := http.DefaultClient.Do(r)
		check(b, err)
		defer answer.Body.Close()
		got, err := io.ReadAll(answer.Body)
		if check(b, err); answer.StatusCode >= 300 || !bytes.Contains(got, []byte(want)) {
			b.Fatalf("%s: %s %q", url, answer.Status, got)
		}
		return got
	}
	const command = `{"process":{"cmd":"/bin/bash","args":["-l","-c","true"]},"stdin":false}`
	var ours, peer []time.Duration
	for range 7 {
		start := time.Now()
		gVisor(b)
		peer = append(peer, time.Since(start))

		var box struct{ SandboxID, EnvdAccessToken string }
		start = time.Now()
		check(b, json.Unmarshal(ask("POST", control.URL+"/v2/sandboxes", http.Header{}, []byte(`{"templateID":"base"}`), ""), &box))
		ask("POST", data.URL+"/process.Process/Start",
			http.Header{"Content-Type": {"application/connect+json"}, "E2b-Sandbox-Id": {box.SandboxID}, "X-Access-Token": {box.EnvdAccessToken}},
			append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(command))), command...), `"exitCode":0`)
		ours = append(ours, time.Since(start))

		ask("DELETE", control.URL+"/sandboxes/"+box.SandboxID, http.Header{}, nil, "")
		time.Sleep(refill) // which would otherwise slow the peer
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours).Seconds()*1000, "cordon-ms")
	b.ReportMetric(median(peer).Seconds()*1000, "peer-ms")
	b.ReportMetric(median(ours).Seconds()/median(peer).Seconds(), "ratio")
	b.ReportMetric(1, "target-ratio")
}
