package policy

import "testing"

func TestWhatEachTierAllows(t *testing.T) {
	wants := []Wants{{}, {Stream: true}, {Services: true}, {Secrets: true}}
	for tier, row := range map[Tier]string{-1: "nnnn", 0: "yynn", 1: "yyyy", 2: "ynnn", 3: "ynnn", 4: "nnnn"} {
		for i, w := range wants {
			if err := tier.Allows(w); (err == nil) != (row[i] == 'y') {
				t.Errorf("tier %d, %+v: %v", tier, w, err)
			}
		}
		if tier.Quarantined() != (row[1] == 'n') {
			t.Errorf("tier %d: Quarantined is %v", tier, tier.Quarantined())
		}
	}
}
