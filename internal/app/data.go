package app

import (
	"context"
	"os"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/value"
)

// PackData stores the folder or file at path as a named data disk, replacing any of that name.
func (a *App) PackData(ctx context.Context, name, path string, filter files.Filter) (disk.Record, error) {
	filter.Notice = a.log.notice
	if err := filter.Check(); err != nil {
		return disk.Record{}, err
	}
	kind := value.Dir
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		kind = value.File
	}
	handle, err := filter.Admit(kind, "", path)
	if err != nil {
		return disk.Record{}, err
	}
	record, replaced, err := disk.PackData(ctx, a.home, name, filter, files.Handle(handle))
	if replaced {
		a.log.notice("replaced the earlier data disk %q", name)
	}
	return record, err
}

// DataDisks lists the data disks. The error names any that are damaged.
func (a *App) DataDisks() ([]disk.Record, error) { return disk.ListData(a.home) }

// RemoveData removes a data disk.
func (a *App) RemoveData(name string) error { return disk.RemoveData(a.home, name) }
