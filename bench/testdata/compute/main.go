// Command compute runs kernel A for B rounds, and prints a checksum.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

func main() {
	var args struct{ A, B uint32 }
	must(json.NewDecoder(os.Stdin).Decode(&args))
	kernel, sum := []func(uint32) uint32{hash, sort, roundTrip, sieve}[args.A], uint32(1)
	for range args.B {
		sum += kernel(sum)
	}
	fmt.Println(sum)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func numbers(seed uint32, n int) []uint32 {
	list := make([]uint32, n)
	for i := range list {
		seed = seed*1664525 + 1013904223
		list[i] = seed
	}
	return list
}

func hash(seed uint32) uint32 {
	h, block := sha256.New(), fmt.Appendf(nil, "%4096d", seed)
	for range 512 {
		h.Write(block)
	}
	return uint32(h.Sum(nil)[0])
}

func sort(seed uint32) uint32 {
	list := numbers(seed, 100_000)
	slices.Sort(list)
	return list[len(list)/2]
}

func roundTrip(seed uint32) uint32 {
	type item struct {
		SKU   string
		Grams uint32
	}
	var items, back []item
	for _, n := range numbers(seed, 5_000) {
		items = append(items, item{fmt.Sprint("sku-", n), n})
	}
	data, err := json.Marshal(items)
	must(err)
	must(json.Unmarshal(data, &back))
	return back[len(back)-1].Grams
}

func sieve(uint32) (primes uint32) {
	composite := make([]bool, 2_000_000)
	for i := 2; i < len(composite); i++ {
		if !composite[i] {
			primes++
			for j := 2 * i; j < len(composite); j += i {
				composite[j] = true
			}
		}
	}
	return primes
}
