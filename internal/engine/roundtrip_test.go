package engine

import (
	"bytes"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/flow"
)

// A contract means the same to the caller who decodes it as to its author, and
// damage that still decodes is another contract.
func TestRandomContractsRoundTrip(t *testing.T) {
	must := func(c *contract.Contract, err error) *flow.Analysis {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		a, err := flow.Analyze(c)
		if err != nil {
			t.Fatal(err)
		}
		return a
	}
	decodable := 0
	for seed := range uint64(200) {
		g := newGenerator(seed)
		spec := g.function()
		if seed%4 == 0 {
			spec = g.versions(hurried)[0]
		}
		built := must(contract.New(spec))
		encoded := built.Contract.Encoded()
		read := must(contract.Decode(encoded))
		if read.Contract.Identity() != built.Contract.Identity() || read.Shape != built.Shape ||
			read.Functions[0].Identity != built.Functions[0].Identity {
			t.Fatalf("seed %d: decoding moved a digest", seed)
		}
		for range 10 {
			damaged := bytes.Clone(encoded)
			damaged[g.IntN(len(damaged))] ^= 1 << g.IntN(8)
			if c, err := contract.Decode(damaged); err == nil {
				decodable++
				if c.Identity() == built.Contract.Identity() || !bytes.Equal(c.Encoded(), damaged) {
					t.Fatalf("seed %d: two encodings have one identity", seed)
				}
			}
		}
	}
	if decodable == 0 {
		t.Error("no damaged contract decoded, so none was compared")
	}
}
