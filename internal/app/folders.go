package app

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// folders returns the state folder and the cache's, on the system goos.
func (cfg Config) folders(goos string) (home, cache string, err error) {
	homeBase, homeName, cacheName := os.UserConfigDir, "cordon", "cordon"
	if goos == "windows" {
		// There, the folder for settings roams between machines, which endorsements,
		// locks and images must not. Both go in the local one, and neither in the other.
		homeBase, homeName, cacheName = os.UserCacheDir, "cordon/home", "cordon/cache"
	}
	if home, err = folder(cfg.Home, "CORDON_HOME", homeBase, homeName); err == nil {
		cache, err = folder(cfg.Cache, "CORDON_CACHE", os.UserCacheDir, cacheName)
	}
	return home, cache, err
}

func folder(given, variable string, base func() (string, error), name string) (string, error) {
	if dir := cmp.Or(given, os.Getenv(variable)); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := base()
	if err != nil {
		return "", fmt.Errorf("%w: set %s", err, variable)
	}
	return filepath.Join(dir, name), nil
}
