package trust

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
)

func TestChoices(t *testing.T) {
	for _, c := range []struct {
		choice Choice
		want   string
	}{
		{Choice{MaxTime: -1}, "cannot be negative"},
		{Choice{MaxMemory: -1}, "cannot be negative"},
		{Choice{MinTier: new(policy.Offline - 1)}, "no tier -1"},
		{Choice{MinTier: new(policy.Offline)}, "<nil>"},
		{Choice{MinTier: new(policy.Hostile)}, "a VM runs at tier 2, and your --min-tier is 3"},
		{Choice{MinTier: new(policy.Hostile + 1)}, "no tier 4"},
	} {
		if _, err := c.choice.Terms(version("1", vm("c", 2, ""))); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestTermsInWords(t *testing.T) {
	plain := must(Choice{}.Terms(version("1")))
	if got := plain.String(); got != "5s a call, 256 MiB a step, programs" || plain.Gates != nil {
		t.Errorf("got %s, with gates %v", got, plain.Gates)
	}
	// What two functions share counts once.
	twice := func(s *contract.Spec) { s.Functions["g"] = s.Functions["f"] }
	images := []string{"a@" + string(digest.Of(nil)), "b@" + string(digest.Of(nil))}
	rich := must(Choice{Screen: true}.Terms(version("1", bReads("a"), secret, vm("c", 2, images[0]), vm("d", 3, images[1]), twice)))
	const want = " a call, 256 MiB a step, programs, VMs from tier 2, 2 relays, 1 secret, 2 images, screened"
	if got := rich.String(); got != rich.MaxTime.String()+want || !slices.Equal(rich.Images, images) {
		t.Errorf("got %s, with images %v", got, rich.Images)
	}
}
