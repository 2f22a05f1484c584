package proc

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/seal"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAStatusIsReadWholeOrRefused(t *testing.T) {
	rows := []string{"CapInh:\t01", "CapPrm:\t02", "CapEff:\t04", "CapAmb:\t10", "NoNewPrivs:\t1", "Seccomp:\t2", "Seccomp_filters:\t3"}
	d := Dir(t.TempDir())
	read := func(rows []string) ([]seal.Thread, error) {
		write(t, d.Path("task/1/status"), "Name:\tx\n"+strings.Join(rows, "\n")+"\n")
		return d.Threads()
	}
	for n, filters := range map[int]int{7: 3, 6: -1} {
		want := []seal.Thread{{Seccomp: 2, Filters: filters, NoNewPrivs: true, Capabilities: 0x17}}
		if got, err := read(rows[:n]); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
	for i, row := range rows {
		if _, err := read(slices.Replace(slices.Clone(rows), i, i+1, row+"?")); err == nil {
			t.Errorf("%q was read", row+"?")
		}
		if _, err := read(slices.Delete(slices.Clone(rows), i, i+1)); err == nil && i < 6 {
			t.Errorf("%q was not missed", row)
		}
	}
}

func TestAnEntryThatMovesIsFound(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/1", "")
	got, err := entries(dir, func(name string) (string, error) {
		_ = os.Rename(dir+"/1", dir+"/2")
		_, err := os.Stat(dir + "/" + name)
		return name, err
	})
	if err != nil || !maps.Equal(got, map[int]string{2: "2"}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, failure := range []error{fs.ErrNotExist, fs.ErrPermission} {
		if _, err := entries(dir, func(string) (string, error) { return "", failure }); err == nil {
			t.Errorf("an entry that stays listed was skipped for %q", failure)
		}
	}
}

func FuzzMounts(f *testing.F) {
	f.Add("tmpfs / tmpfs ro,nosuid 0 0\n/dev/vda /my\\040lib ext4 rw,errors=remount-ro 0 0\n")
	f.Add("cut short")
	f.Fuzz(func(t *testing.T, table string) {
		mounts, err := parseMounts(table)
		if err != nil {
			return
		}
		for i, line := range slices.Collect(strings.Lines(table)) {
			if mounts[i].ReadOnly && !strings.Contains(line, " ro") {
				t.Errorf("%q is not read-only", line)
			}
		}
	})
}
