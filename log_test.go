package cordon_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon"
)

// BenchmarkLog calls a small component from 32 goroutines for each processor, with the log off and on.
func BenchmarkLog(b *testing.B) {
	for _, mode := range []string{"off", "on"} {
		b.Run(mode, func(b *testing.B) {
			cfg := config
			cfg.Home, cfg.Journal = b.TempDir(), mode == "on"
			bundle, err := cordon.Open(answerBundle, cfg)
			if err == nil {
				err = bundle.Endorse(reviewedIdentity)
			}
			if err != nil {
				b.Fatal(err)
			}
			f, err := bundle.Prepare("ask", cordon.Options{})
			if err != nil {
				b.Fatal(err)
			}
			defer f.Close()
			ctx := cordon.WithRef(b.Context(), "order-1042")
			call := func() {
				if _, _, err := f.Call(ctx, []byte(question)); err != nil {
					b.Error(err)
				}
			}
			call()
			b.SetParallelism(32)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					call()
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
			if log, err := os.Stat(filepath.Join(cfg.Home, "log", "log.jsonl")); err == nil {
				b.ReportMetric(float64(log.Size())/float64(b.N+1), "logged-B/call")
			}
		})
	}
}
