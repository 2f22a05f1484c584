package app

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
)

// Held returns the folder of a run behind a gate, and what was released of it
// by hand. run is its id, its folder, or "" for the latest.
func (a *App) Held(run string) (*release.Folder, []release.ByHand, error) {
	folder, err := release.Find(a.home, run)
	if err != nil {
		return nil, nil, err
	}
	byHand, err := folder.ReleasedByHand(a.home)
	return folder, byHand, err
}

// Release releases held files by hand, on the record, and returns their paths.
func (a *App) Release(run string, names []string) (paths []string, err error) {
	folder, err := release.Find(a.home, run)
	if err != nil {
		return nil, err
	}
	files := make([]release.File, len(names))
	for i, name := range names {
		if files[i], err = folder.Held(name); err != nil {
			return nil, err
		}
	}
	for _, f := range files {
		path, err := folder.ReleaseByHand(a.home, f, time.Now())
		if err != nil {
			return paths, err
		}
		if paths = append(paths, path); folder.Hostile(f) {
			a.log.notice("warning: %s is an original from quarantine, not a rebuilt copy; treat it as hostile, and do not open it here", f.Name)
		}
	}
	return paths, nil
}

// OpenOptions are the caller's choices for OpenFile.
type OpenOptions struct {
	Out     string        // by default, a new folder beside the file
	Timeout time.Duration // 0 for the default
	VM      VMOptions
}

// OpenFile rebuilds a file in quarantine, and returns the new file's path. No
// workload runs, so the gate's VM is the only one.
func (a *App) OpenFile(ctx context.Context, file string, opts OpenOptions) (string, *receipt.Receipt, error) {
	if info, err := os.Stat(file); err != nil {
		return "", nil, fault.Invalid("%w", err)
	} else if !info.Mode().IsRegular() {
		return "", nil, fault.Invalid("%s is not a file", file)
	}
	g := &gate{GateOptions: GateOptions{Timeout: opts.Timeout}, quarantine: true}
	if err := g.complete(); err != nil {
		return "", nil, err
	}
	out := opts.Out
	if out == "" {
		const suffix = ".opened"
		name, err := new(files.Namer).Place("", filepath.Base(file)+suffix, func(name string) error {
			return os.Mkdir(filepath.Join(filepath.Dir(file), name), 0o777)
		})
		if err != nil {
			return "", nil, fault.Invalid("cannot make a folder beside the file: %w; name one with --out", err)
		}
		out = filepath.Join(filepath.Dir(file), name)
		defer os.Remove(out) // only if it is still empty
	} else if err := (files.Out{Dir: out}).Check(); err != nil {
		return "", nil, err
	}
	host, c := &hypervisor{app: a, opts: opts.VM}, &call{app: a, log: a.log}
	defer host.close()
	defer c.close()
	p := newPassage(g, c, host, out)
	if err := p.open(ctx); err != nil {
		return "", nil, err
	}
	p.say = new(logger) // the one file's fate is the result
	r := &receipt.Receipt{Version: receipt.Version, Time: p.folder.Time, Contract: "open", Function: "open", Outcome: receipt.OK,
		Steps: []receipt.Step{}, Services: map[string]receipt.Traffic{}}
	r, err := p.finish(ctx, r, nil, p.holdTree(ctx, filepath.Base(file), files.Made(file)))
	if err == nil && len(r.Release.Released) == 0 {
		err = fault.Failed("%s is held: %s", file, p.folder.Files[len(p.folder.Files)-1].Held)
	}
	if err != nil {
		r.Outcome = receipt.Failed
		return "", r, err
	}
	return filepath.Join(out, release.ReleasedDir, r.Release.Released[0].Name), r, nil
}
