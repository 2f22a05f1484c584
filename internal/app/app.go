// Package app has one function for each thing that a user can ask of Cordon.
// The command line and package cordon are thin fronts to it.
package app

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"example.com/cordon/internal/sandbox/vm/hyperv"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/trust"
)

// Config says where Cordon keeps things. Each empty field has a default.
type Config struct {
	Home  string    // state: $CORDON_HOME, or the system's usual place
	Cache string    // what can be rebuilt: $CORDON_CACHE, or the system's usual place
	Bin   string    // the folder of cordon-wasm: that of this program, or else one on $PATH
	Log   io.Writer // notices and tasks' logs, already safe to display: discarded
}

// An App is Cordon on one machine, for one user. It is safe for concurrent use.
type App struct {
	home  string
	bin   string
	cache *store.Cache
	trust *trust.Store
	log   *logger
	quiet bool // whether routine notices are left out

	unlogged bool         // see Unlogged
	hyperV   *hyperv.Host // nil, except on Windows
}

// New fills in cfg's defaults. It touches no file.
func New(cfg Config) (*App, error) {
	home, cache, err := cfg.folders(runtime.GOOS)
	if err != nil {
		return nil, err
	}
	a := &App{home: home, bin: cfg.Bin, cache: store.OpenCache(cache), trust: trust.Open(home), log: &logger{w: cfg.Log}, hyperV: hyperv.Local()}
	a.cache.Notice, a.cache.Keep = a.log.notice, image.Irreplaceable
	if a.cache.Max, err = cacheMax(); err != nil {
		return nil, err
	}
	a.trust.Record = a.logEndorsement
	return a, nil
}

// WithLog returns an App that differs only in its log.
func (a *App) WithLog(w io.Writer) *App {
	other := *a
	other.log = &logger{w: w}
	return &other
}

// Quiet returns an App that logs only what may need the user's attention.
func (a *App) Quiet() *App {
	other := *a
	other.quiet = true
	return &other
}

// routine returns the notice function, on log, for progress and advice.
func (a *App) routine(log *logger) func(format string, args ...any) {
	if a.quiet {
		return func(string, ...any) {}
	}
	return log.notice
}

// program finds one of Cordon's own programs.
func (a *App) program(name string) (string, error) {
	dir := a.bin
	if dir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		dir = filepath.Dir(self)
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if _, err = os.Stat(path); err != nil && a.bin == "" {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		return "", fmt.Errorf("cannot find %s in %s or on PATH: install Cordon's programs side by side, with make install", name, dir)
	}
	return path, nil
}

func (a *App) wasm() (client.Config, error) {
	name := "cordon-wasm"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	executor, err := a.program(name)
	return client.Config{Executor: executor, Cache: a.cache}, err
}
