//go:build full

package hyperv

import (
	"slices"
	"strings"
	"testing"
)

func TestFullEveryDriftIsRefusedInEnglish(t *testing.T) {
	t.Parallel()
	refuseEveryDrift(newRig(t))
}

func TestFullFailureAtEachStepLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.check(r.running().Destroy())
	for _, cmdlet := range slices.Compact(slices.Sorted(slices.Values(r.Calls()))) {
		t.Run(cmdlet, func(t *testing.T) {
			t.Parallel()
			err := failAt(t, "fail-once-"+cmdlet)
			if retried := cmdlet == "Stop-VM" || cmdlet == "Remove-VM"; retried != (err == nil) ||
				err != nil && !strings.Contains(err.Error(), "İşlem başarısız") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFullOldHostIsRefused(t *testing.T) {
	t.Parallel()
	if err := failAt(t, "old"); err == nil || !strings.Contains(err.Error(), "creating the VM") {
		t.Errorf("got %v", err)
	}
}

func TestFullMachineThatStaysOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, "fail-Stop-VM")
	m := r.running()
	r.fails(m.CopyOut(t.Context()), "turning the VM off")
	r.fails(m.Destroy(), "may still be running")
	r.Quirk(t, "fail-Stop-VM", false)
	if n, err := r.backend.Sweep(); n != 1 || err != nil || len(r.VMs(t)) > 0 {
		t.Errorf("swept %d: %v", n, err)
	}
}
