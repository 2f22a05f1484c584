//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/cordon"
	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/kv"
)

// BenchmarkStore times whole calls of one get, and of one put, in a store of a million keys.
func BenchmarkStore(b *testing.B) {
	const keys = 1_000_000
	p := build(b, files{"api.wit": `package bench:shop;
		interface api { put: func(k: string, v: string); get: func(k: string) -> option<string>; }`,
		"cordon.toml": `name = "shop"
		wit = "api.wit"
		stores.s = { key = "string", value = "string" }
		functions.put.steps.a = { put = "s", key = "k", value = "v" }
		functions.get = { returns = "a", steps.a = { get = "s", key = "k" } }`})
	key, value := func(i int) string { return fmt.Sprintf(`"key-%d"`, i) }, func(i int) string { return fmt.Sprintf(`"value-%d"`, i) }

	// So many puts at once share few transactions.
	content, err := bundle.Open(p.bundle)
	check(b, err)
	store := kv.Open(p.Home).Use("shop", "", content.Stores[0])
	check(b, kv.Claim(b.Context(), []*kv.Store{store}))
	var fill errgroup.Group
	fill.SetLimit(20_000)
	for i := range keys {
		fill.Go(func() error {
			_, err := store.Put(b.Context(), []byte(key(i)), []byte(value(i)))
			return err
		})
	}
	check(b, fill.Wait())

	measure := func(name string, calls int, input, want func(int) string) {
		f, times := p.prepare(b, name, cordon.Options{}), make([]time.Duration, calls)
		for n := range times {
			i := rand.N(keys)
			in, start := []byte(input(i)), time.Now()
			result, _, err := f.Call(b.Context(), in)
			times[n] = time.Since(start)
			check(b, err)
			same(b, string(result), want(i))
		}
		slices.Sort(times)
		b.ReportMetric(times[calls/2].Seconds()*1000, name+"-ms")
		b.ReportMetric(times[calls*99/100].Seconds()*1000, name+"-p99-ms")
	}
	measure("get", 10_000, func(i int) string { return `{"k":` + key(i) + `}` }, value)
	measure("put", 1000, func(i int) string { return `{"k":` + key(i) + `,"v":"new"}` }, func(int) string { return "null" })

	start := time.Now()
	output(b, p.command("store", "forget", "shop/s", "key-0"))
	b.ReportMetric(time.Since(start).Seconds()*1000, "forget-ms")
	file, err := os.Stat(filepath.Join(p.Home, "stores", "shop@s.db"))
	check(b, err)
	b.ReportMetric(float64(file.Size()>>20), "file-MiB")
	b.ReportMetric(1, "target-get-ms")
	b.ReportMetric(0, "ns/op")
}
