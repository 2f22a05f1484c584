package worktree

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/runid"
)

// find returns the run that name stands for: its ID, the start of that, or
// for "" and "last" the last run here.
func (s *Store) find(name string) (*run, error) {
	all := s.runs()
	if name == "" || name == runid.Last {
		return lastRun(all, s.here)
	}
	if err := checkRunID(name); err != nil {
		return nil, err
	}
	var ids []string
	for _, r := range all {
		ids = append(ids, r.id)
	}
	id, err := runid.Match(name, ids)
	if err != nil {
		return nil, err
	}
	// The last run on a folder may have no changes, and is still there to be named.
	if i := slices.Index(ids, id); i >= 0 && (all[i].open() || all[i].damage != nil || !slices.ContainsFunc(all[i+1:], func(r *run) bool { return r.Dir == all[i].Dir })) {
		return all[i], nil //nolint:nilerr // a damaged run can still be named, to discard it
	}
	return nil, fault.Invalid("no changes are kept for run %s: see cordon changes --list", name)
}

// lastRun returns the run that a user in the folder here means by naming none,
// and refuses if there is doubt. An earlier run never stands in for the last.
func lastRun(all []*run, here string) (*run, error) {
	if len(all) == 0 {
		return nil, fault.Invalid("there are no changes: they come from cordon run --work DIR")
	}
	for _, r := range all {
		if r.damage != nil {
			return nil, fault.Refused("%w, so the last run is unknown: name one from cordon changes --list, or run cordon changes --discard %s", r.damage, r.id)
		}
	}
	near := nearest(all, here)
	if len(near) == 0 {
		return nil, doubt("no run has worked on this repository", all)
	}
	last := near[len(near)-1]
	overlaps := func(r *run) bool { return r != last && r.open() && r.end() > last.Began }
	switch {
	case last.running:
		return nil, doubt("a run has not ended yet", near)
	case last.Lost:
		return nil, doubt("the last run was killed or lost", near)
	case slices.ContainsFunc(near, overlaps):
		return nil, doubt("runs overlapped", near)
	case last.Ended == unordered:
		return nil, doubt("an earlier release kept these changes, and not which came last", near)
	}
	return last, nil
}

// nearest returns the runs on the folder that here is in, and if the last of those
// is dealt with, also those on folders under here. Failing both, it returns the
// runs within here's repository or, outside one, all.
func nearest(all []*run, here string) []*run {
	only := func(keep func(dir string) bool) []*run {
		return slices.DeleteFunc(slices.Clone(all), func(r *run) bool { return !keep(string(r.Dir)) })
	}
	if own := only(func(dir string) bool { return within(here, dir) }); len(own) > 0 && own[len(own)-1].open() {
		return own
	}
	if near := only(func(dir string) bool { return within(here, dir) || within(dir, here) }); len(near) > 0 {
		return near
	}
	if top := repositoryAbove(here); top != "" {
		return only(func(dir string) bool { return within(dir, top) })
	}
	return all
}

// within reports whether inner is the folder outer, or lies under it.
func within(inner, outer string) bool {
	for ; !sameFolder(inner, outer); inner = filepath.Dir(inner) {
		if inner == filepath.Dir(inner) {
			return false
		}
	}
	return true
}

// doubt refuses to choose among runs, and lists those that are open.
func doubt(why string, among []*run) error {
	lines := []error{fault.Refused("%s, so name the run that you mean, as in cordon changes RUN", why)}
	for _, r := range among {
		var state string
		switch {
		case r.running:
			state = "still running"
		case r.kept:
			state = "has changes"
		case r.Lost:
			state = "killed or lost"
		default:
			continue
		}
		lines = append(lines, fmt.Errorf("  %s  %-14s  %s", r.id, state, r.Dir))
	}
	return errors.Join(lines...)
}
