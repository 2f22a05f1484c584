package app

import (
	"context"
	"slices"
	"strings"
	"sync"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/value"
)

// dataPrefix marks a named data disk where a folder could stand, both as the
// caller types it and as a handle.
const dataPrefix = "data:"

// disks are the read-only disks of one call, each verified once before its first step.
type disks struct {
	mu     sync.Mutex
	roots  map[digest.Digest]*image.Root
	data   map[string]*disk.Data // by name
	params []string              // the parameters that are data disks
}

// admit is the Swap that checks each file and dir of an input, and makes it a handle.
func (c *call) admit(f *contract.Func) func(value.Kind, string, string) (string, error) {
	return func(kind value.Kind, at, path string) (string, error) {
		name, isData := strings.CutPrefix(path, dataPrefix)
		if !isData || c.filter.Closed || c.filter.Root != "" {
			handle, err := c.filter.Admit(kind, at, path)
			c.given = append(c.given, files.Handle(handle))
			return handle, err
		}
		param := f.Input.Index(at)
		if param < 0 || f.Input.Fields[param].Type.Kind != value.Dir || slices.ContainsFunc(f.Returns, func(p *contract.Path) bool { return readsParam(p, at) }) {
			return "", fault.Invalid("a data disk can only be a whole parameter of type dir, which the function does not return")
		}
		c.disks.params = append(c.disks.params, at)
		if c.disks.data[name] != nil {
			return path, nil
		}
		data, err := disk.OpenData(c.app.home, name)
		if err != nil {
			return "", err
		}
		if c.disks.data == nil {
			c.disks.data = map[string]*disk.Data{}
		}
		c.disks.data[name] = data
		return path, nil
	}
}

func readsParam(p *contract.Path, name string) bool {
	return p != nil && p.Root == contract.FromInput && p.Hops[0].Name == name
}

// dataDisks counts the data disks that a step will be given.
func (d *disks) dataDisks(n *contract.Node) (count int) {
	for _, arg := range n.Args {
		if slices.ContainsFunc(d.params, func(name string) bool { return readsParam(arg.Path, name) }) {
			count++
		}
	}
	return count
}

func (c *call) root(ctx context.Context, name digest.Digest) (*image.Root, error) {
	d := &c.disks
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.roots[name] == nil {
		root, err := c.app.images().Root(ctx, name)
		if err != nil {
			return nil, err
		}
		if d.roots == nil {
			d.roots = map[digest.Digest]*image.Root{}
		}
		d.roots[name] = root
	}
	return d.roots[name], nil
}

// close checks the data disks again, now that the VMs are gone.
func (d *disks) close(log *logger) {
	for _, root := range d.roots {
		root.Close()
	}
	for name, data := range d.data {
		if changed, err := data.Changed(); err != nil {
			log.notice("warning: cannot check the data disk %q after the run: %v", name, err)
		} else if changed {
			log.notice("warning: the data disk %q changed during the run; do not trust the result, and pack it again", name)
		}
		data.Close()
	}
}
