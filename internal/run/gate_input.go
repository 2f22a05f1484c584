package run

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
)

// addInput gives the screener all that the workload was given, each in a
// folder /in/input-N. The host reads none of it as anything but bytes.
func (g *gate) addInput(job *vm.Job) error {
	// The output folder may lie in a folder of the input, and was empty when the workload saw it.
	held, err := filepath.Abs(filepath.Join(g.held.Dir, release.HeldDir))
	if err == nil {
		held, err = filepath.EvalSymlinks(held)
	}
	if err != nil {
		return err
	}
	job.Filter = g.space.Filter
	job.Filter.Exclude, job.Filter.Notice = append(slices.Clone(job.Filter.Exclude), held), nil

	folders := 0
	folder := func() string {
		folders++
		return fmt.Sprint("in/input-", folders)
	}
	if g.arguments != nil {
		job.Inputs = append(job.Inputs, disk.Source{At: folder() + "/arguments.json", Data: g.arguments})
	}
	for _, h := range slices.Compact(slices.Sorted(slices.Values(g.space.Given))) {
		info, err := os.Stat(h.Path())
		if err != nil {
			return fmt.Errorf("the input is gone, so the output cannot be compared with it: %w", err)
		}
		at := folder()
		if !info.IsDir() {
			at += "/" + filepath.Base(h.Path())
		}
		job.Inputs = append(job.Inputs, disk.Source{At: at, Handle: h})
	}
	for _, name := range slices.Sorted(maps.Keys(g.space.Data)) {
		job.Data = append(job.Data, vm.Mount{At: folder(), File: g.space.Data[name].File})
	}
	return nil
}
