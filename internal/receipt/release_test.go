package receipt

import (
	"reflect"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/seal"
)

func TestScreenedIsTheSameWhateverTheWorkloadDid(t *testing.T) {
	sealed := []seal.Line{{Claim: "no stream", Basis: seal.Measured}}
	gate := &Gate{Certificate: sealed}
	succeeded := Receipt{Outcome: OK, Release: &Release{Screen: gate, Quarantine: gate},
		Steps: []Step{{Name: "a", Outcome: OK, Certificate: sealed}, {Name: "b", Outcome: OK, Certificate: sealed}}}
	failed := Receipt{Outcome: Failed, Denials: 7, Release: &Release{Screen: gate},
		Steps: []Step{{Name: "a", Outcome: Failed, Cause: fault.Timeout, OverrunMS: 3, Certificate: sealed}, {Name: "b", Outcome: Skipped}}}
	a, b := succeeded.Screened(), failed.Screened()
	if !reflect.DeepEqual(a, b) || a.Release.Screen == nil || a.Steps[0].Certificate == nil || succeeded.Release.Quarantine == nil {
		t.Errorf("got %+v\nand %+v", a, b)
	}
}
