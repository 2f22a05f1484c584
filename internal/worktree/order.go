package worktree

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"example.com/cordon/internal/text"
)

const orderName = "order.json"

// An order lists a run's new files from the oldest to the newest, so that make
// on the host sees what is out of date. An archive need not have one.
type order struct {
	Version int       `json:"version"`
	Paths   []rawPath `json:"paths"`
}

func writeOrder(archive *zip.Writer, m *manifest, after *os.Root) error {
	o, times := order{Version: version}, map[rawPath]time.Time{}
	for _, ch := range m.Changes {
		if ch.New.Mode == modeFile || ch.New.Mode == modeProgram {
			o.Paths = append(o.Paths, ch.Path)
			if info, err := after.Lstat(string(ch.Path)); err == nil { // a sandbox does not report a file that it put back
				times[ch.Path] = info.ModTime()
			}
		}
	}
	slices.SortStableFunc(o.Paths, func(a, b rawPath) int { return times[a].Compare(times[b]) })
	w, err := archive.Create(orderName)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(o)
}

// times dates the new files in their order, just before now: each is newer than
// whatever the host built while the run was kept.
func (c *Changes) times(now time.Time) (map[rawPath]time.Time, error) {
	var o order
	data, err := fs.ReadFile(c.archive, orderName)
	if err == nil {
		err = text.DecodeJSON(data, &o)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the kept changes of %s are damaged: %w", c.owner(), err)
	}
	times := map[rawPath]time.Time{}
	for i, name := range o.Paths {
		times[name] = now.Add(time.Duration(i-len(o.Paths)) * time.Microsecond)
	}
	return times, nil
}
