package trust

import (
	"testing"

	"example.com/cordon/internal/policyfile"
)

func TestARehearsalStaysOne(t *testing.T) {
	a := version("one")
	proof := must(Rehearsal(a).For(policyfile.Call{Function: a.Functions[0]}))
	if err := proof.Recheck(); err != nil || !proof.IsRehearsal() || proof.Analysis() != a || proof.MustLog() {
		t.Errorf("got %v, rehearsal %v", err, proof.IsRehearsal())
	}
	if _, endorsed := settledProof(t); endorsed.IsRehearsal() {
		t.Error("an endorsement passes for a rehearsal")
	}
}
