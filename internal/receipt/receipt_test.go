package receipt

import (
	"bytes"
	"os"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/seal"
)

var sample = Receipt{
	Version: Version, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Contract: "shipping", Identity: digest.Of([]byte("c")),
	Function: "quote", FunctionIdentity: digest.Of([]byte("f")), Outcome: OK, Timing: "open",
	TimingReveals: map[string][]string{"https://geo.example.com/v1": {"order.name"}},
	Steps: []Step{{Name: "cost", Outcome: Skipped}, {Name: "zone", Outcome: Failed, Cause: fault.Timeout, Padded: true, OverrunMS: 2,
		Certificate: []seal.Line{{Claim: "no files", Basis: seal.Measured, Detail: "none open"}}}},
	Services: map[string]Traffic{"https://geo.example.com/v1": {Requests: 1, Sent: 2, Received: 3}},
	Denials:  4, ProxyPickedAddresses: true,
}

func TestGolden(t *testing.T) {
	want, err := os.ReadFile("testdata/receipt.json")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := sample.Encode(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the receipt changed: %s, %v", got, err)
	}
}
