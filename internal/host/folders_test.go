//go:build linux

package host

import "testing"

func TestDefaultFolders(t *testing.T) {
	t.Setenv("CORDON_HOME", "")
	t.Setenv("CORDON_CACHE", "")
	t.Setenv("XDG_CONFIG_HOME", "/roaming")
	t.Setenv("XDG_CACHE_HOME", "/local")
	for goos, want := range map[string][2]string{
		"linux":   {"/roaming/cordon", "/local/cordon"},
		"windows": {"/local/cordon/home", "/local/cordon/cache"},
	} {
		if home, cache, err := (Config{}).folders(goos); err != nil || [2]string{home, cache} != want {
			t.Errorf("%s: %s and %s, %v", goos, home, cache, err)
		}
	}
}
