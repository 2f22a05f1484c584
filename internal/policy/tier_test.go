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

func TestAScreenedVMHasNoChannel(t *testing.T) {
	for wants, allowed := range map[Wants]bool{
		{Screened: true}: true, {Screened: true, Stream: true}: false, {Screened: true, Services: true}: false, {Stream: true, Services: true}: true,
	} {
		if err := Networked.Allows(wants); (err == nil) != allowed {
			t.Errorf("%+v: %v", wants, err)
		}
	}
}

func TestAVMReachesServicesOnlyByName(t *testing.T) {
	for url, allowed := range map[string]bool{"https://db.localhost": false, "https://localhost": false, "https://93.184.216.34": false, "https://notlocalhost": true} {
		if s, err := ParseService(url); err != nil || (s.CheckForVM() == nil) != allowed {
			t.Errorf("%s: %v, %v", url, err, s.CheckForVM())
		}
	}
}
