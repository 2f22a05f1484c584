package sandbox

import (
	"context"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/value"
)

// DataPrefix marks a named data disk where a folder could stand, both as the
// caller types it and as a handle.
const DataPrefix = "data:"

// IsData reports whether an --in, as [NAME=]PATH, is a data disk.
func IsData(in string) bool {
	name, path, _ := strings.Cut(in, "=")
	return strings.HasPrefix(in, DataPrefix) || !strings.ContainsAny(name, `/\`) && strings.HasPrefix(path, DataPrefix)
}

// Read checks an input to f, and makes a handle of each file and dir in it.
func (s *Space) Read(ctx context.Context, f *contract.Func, input []byte) (value.Value, error) {
	if s.Filter.Inline {
		return files.Unpack(ctx, f.Input, input, s.Folder)
	}
	v, err := value.Parser{Bulk: s.Admit(f)}.Parse(ctx, f.Input, input)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	return v, nil
}

// Admit returns the Swap that checks each file and dir of an input to f, and makes it a handle.
func (s *Space) Admit(f *contract.Func) files.Swap {
	return func(kind value.Kind, at, path string) (string, error) {
		name, isData := strings.CutPrefix(path, DataPrefix)
		if !isData || !s.Filter.Anywhere || s.Filter.Root != "" {
			handle, err := s.Filter.Admit(kind, at, path)
			s.Given = append(s.Given, files.Handle(handle))
			return handle, err
		}
		param := f.Input.Index(at)
		if param < 0 || f.Input.Fields[param].Type.Kind != value.Dir || slices.ContainsFunc(f.Returns, func(p *contract.Path) bool { return readsParam(p, at) }) {
			return "", fault.Invalid("a data disk can only be a whole parameter of type dir, which the function does not return")
		}
		if s.dataParams = append(s.dataParams, at); s.Data[name] == nil {
			data, err := disk.OpenData(s.Home, name)
			if err != nil {
				return "", err
			}
			if s.Data == nil {
				s.Data = map[string]*disk.Data{}
			}
			s.Data[name] = data
		}
		return path, nil
	}
}

func readsParam(p *contract.Path, name string) bool {
	return p != nil && p.Root == contract.FromInput && p.Hops[0].Name == name
}

// DataDisks counts the data disks that a step will be given.
func (s *Space) DataDisks(n *contract.Node) (count int) {
	for _, arg := range n.Args {
		if slices.ContainsFunc(s.dataParams, func(name string) bool { return readsParam(arg.Path, name) }) {
			count++
		}
	}
	return count
}
