package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// Authored is the Driver of a contract's task, which reads /in/args.json and writes /out/result.json.
type Authored struct {
	Task  contract.Task
	Files []byte // its folder, as a tar, or nil
}

// Place follows the JSON path.
func (Authored) Place(at string) string { return files.PathOf(at) }

// Fill adds the task's folder and its arguments.
func (a Authored) Fill(job *Job, args value.Value) {
	if a.Files != nil {
		job.Inputs, job.Dir = slices.Insert(job.Inputs, 0, disk.Source{At: "task", Tar: a.Files}), "/task"
	}
	job.Inputs = append(job.Inputs, disk.Source{At: "in/args.json", Data: args})
}

// Finish reads the result of a command that succeeded.
func (a Authored) Finish(ctx context.Context, job Job, use sandbox.Job, done Result, err error) (value.Value, error) {
	if err := cmp.Or(err, done.Failure()); err != nil {
		return nil, err
	}
	if a.Task.Type.Result == nil {
		return value.Null, nil
	}
	result, err := a.result(ctx, job.OutDir)
	if err != nil {
		return nil, fault.BadResult.Errorf("/out/result.json: %w", err)
	}
	return result, a.charge(ctx, use.Written, job.OutDir, result)
}

// result reads what the task left in out, whose links all stay inside it.
func (a Authored) result(ctx context.Context, out string) (value.Value, error) {
	t := a.Task.Type.Result
	root, err := os.OpenRoot(out)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	names := &files.Speller{Tree: root}
	data := []byte(`"/out"`)
	if t.Kind != value.Dir {
		file, err := inOutput(root, names, value.File, "result.json")
		if err != nil {
			return nil, errors.New("the task did not write it")
		}
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if data, err = text.Read("it", f, value.MaxSize); err != nil {
			return nil, err
		}
	}
	return value.Parser{Bulk: func(kind value.Kind, _, name string) (string, error) {
		found, err := inOutput(root, names, kind, name)
		return string(files.Made(found)), err
	}}.Parse(ctx, t, data)
}

// inOutput finds on the host the file or dir that a guest names under /out. One
// that had to be renamed here is missing: another never stands in for it.
func inOutput(out *os.Root, names *files.Speller, kind value.Kind, name string) (string, error) {
	missing := fmt.Errorf("%.100q is not a %s under /out", name, kind)
	if !path.IsAbs(name) {
		name = "/out/" + name
	}
	within, ok := strings.CutPrefix(path.Clean(name)+"/", "/out/")
	if within = path.Clean(within); !ok || !names.Exact(within) {
		return "", missing
	}
	if info, err := out.Stat(within); err != nil || info.IsDir() != (kind == value.Dir) {
		return "", missing
	}
	return filepath.Join(out.Name(), within), nil
}

// charge counts one run against the step's max-output, which all elements of an
// each share. It costs what it left in out or, if that is more, what its result
// names: through links and nested folders, one file can be named many times.
func (a Authored) charge(ctx context.Context, written *atomic.Int64, out string, result value.Value) error {
	sizes := map[files.Handle]int64{}
	measure := func(h files.Handle) (added int64, err error) {
		if _, known := sizes[h]; known {
			return 0, nil
		}
		err = files.Filter{}.Walk(ctx, h, func(e files.Entry) error {
			added += e.Size
			return ctx.Err()
		})
		sizes[h] = added
		return added, err
	}
	var named int64
	_, err := files.Rename(ctx, a.Task.Type.Result, result, func(_ value.Kind, _, handle string) (string, error) {
		added, err := measure(files.Handle(handle))
		named += added
		return "", err
	})
	if err == nil {
		_, err = measure(files.Made(out))
	}
	if most := a.Task.Limits.MaxOutput; err == nil && written.Add(max(named, sizes[files.Made(out)])) > most {
		return fault.Cap.Errorf("its files passed max-output of %s", text.Size(most))
	}
	return err
}

// Failure says why the command failed, as far as its guest knows, or is nil if it did not.
func (done Result) Failure() error {
	switch {
	case done.Exit == 0:
		return nil
	case done.OutOfMemory:
		return fault.Memory.Errorf("its command ran out of memory, and exited with status %d", done.Exit)
	case done.DiskFull:
		return fault.Cap.Errorf("its command filled its disk, and exited with status %d", done.Exit)
	default:
		return fault.Exit.Errorf("its command exited with status %d", done.Exit)
	}
}
