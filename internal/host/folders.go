package host

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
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

// cacheMax returns the cap on the cache's size.
func cacheMax() (int64, error) {
	size, err := text.ParseSize(cmp.Or(os.Getenv("CORDON_CACHE_MAX"), "10GiB"))
	if err != nil {
		return 0, fault.Invalid("CORDON_CACHE_MAX: %w", err)
	}
	if size == 0 { // which some tools take for no cache, and others for no cap
		return 0, fault.Invalid("CORDON_CACHE_MAX must be more than 0")
	}
	return size, nil
}
