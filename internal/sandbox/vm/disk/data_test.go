//go:build linux

package disk

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

func TestDataDisk(t *testing.T) {
	home, dir := t.TempDir(), listing{"a": "1", ".env": "secret"}.make(t)
	for i, from := range []string{listing{"old": ""}.make(t) + "/old", dir} {
		if _, replaced, err := PackData(t.Context(), home, "deps", files.Filter{}, files.Given(from)); err != nil || replaced != (i > 0) {
			t.Fatal(replaced, err)
		}
	}
	d, err := OpenData(home, "deps")
	must(t, err)
	defer d.Close()
	if got := unpacked(t, d.File.File, "."); !maps.Equal(got, listing{"a": "1", "lost+found": "/"}) || len(list(t, home+"/data/disk-deps")) != 2 {
		t.Errorf("got %q", got)
	}
	if changed, err := d.Changed(); changed || err != nil {
		t.Errorf("untouched: %v, %v", changed, err)
	}
	must(t, os.Truncate(d.Name(), 1<<20))
	if changed, _ := d.Changed(); !changed {
		t.Error("a change went unseen")
	}
	if _, err := OpenData(home, "deps"); !errors.Is(err, fault.ErrRefused) {
		t.Errorf("after a change: %v", err)
	}
	for name, want := range map[string]string{"dep": `did you mean "deps"`, "../deps": "cannot name", "Deps": "cannot name", "": "cannot name"} {
		if _, err := OpenData(home, name); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", name, err)
		}
	}
	must(t, RemoveData(home, "deps"))
	if all, err := ListData(home); len(all) > 0 || err != nil {
		t.Errorf("after rm: %v, %v", all, err)
	}
}

func TestADiskMayBeNamedLikeALock(t *testing.T) {
	home, dir := t.TempDir(), listing{"a": "1"}.make(t)
	for _, name := range []string{"a", "a.lock", "b.lock", "b"} {
		_, _, err := PackData(t.Context(), home, name, files.Filter{}, files.Given(dir))
		must(t, err)
	}
	if all, err := ListData(home); len(all) != 4 || err != nil {
		t.Errorf("got %v, %v", all, err)
	}
}

func TestDataRecord(t *testing.T) {
	golden, err := os.ReadFile("testdata/record.json")
	must(t, err)
	for _, c := range [][2]string{{"", ""}, {`"version": 1`, `"version": 2`}, {"deps", "other"}, {"sha256:", "sha256:../"}, {"}", ""}} {
		home := listing{
			"data/disk-deps/record.json": strings.Replace(string(golden), c[0], c[1], 1),
			"data/disk-deps/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad.ext4": "abc",
		}.make(t)
		all, damage := ListData(home)
		d, err := OpenData(home, "deps")
		if c[0] == "" {
			must(t, errors.Join(err, damage))
			d.Close()
		}
		if bad := c[0] != ""; errors.Is(err, fault.ErrRefused) != bad || (damage != nil) != bad || (len(all) == 0) != bad {
			t.Errorf("%q: %v, %v, %v", c, err, all, damage)
		}
	}
}
