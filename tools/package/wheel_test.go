package main

import "testing"

func TestPythonVersion(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.3":                    "1.2.3",
		"1.2.3-rc1":                "1.2.3rc1",
		"1.2.3-beta.2+4.gabc":      "1.2.3b2+4.gabc",
		"0.0.0+420.g6e739aa+dirty": "0.0.0+420.g6e739aa.dirty",
		"1.2.3-Nightly":            "1.2.3.dev0+nightly",
		"latest":                   "",
	} {
		if got, err := pythonVersion(version); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", version, got, err, want)
		}
	}
}
