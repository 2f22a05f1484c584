package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/proxy"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/value"
)

// A vmSandbox runs a step's command, in a fresh VM each time.
type vmSandbox struct {
	*contract.Node
	host  *hypervisor
	files []byte   // the task's folder, as a tar
	typed *command // set for cordon run

	screened bool // so it has no stream, at any tier
}

func (s *vmSandbox) hardware(c *call) machine.Hardware {
	return machine.Hardware{Tier: s.Task.Tier, Stream: !s.screened && s.Task.Tier.Allows(policy.Wants{Stream: true}) == nil,
		Memory: s.Task.Limits.Memory, CPUs: s.Task.CPUs, DataDisks: c.disks.dataDisks(s.Node)}
}

func (s *vmSandbox) prepare(ctx context.Context, c *call) error {
	if err := s.host.app.canRunVMs(); err != nil { // before an image is found wanting
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		_, err := c.root(ctx, s.Task.ImageDigest())
		return err
	})
	_, err := s.host.plan(ctx, s.hardware(c))
	if problem := group.Wait(); problem != nil {
		return problem
	}
	return err
}

func (s *vmSandbox) settle(context.Context) {}
func (s *vmSandbox) close()                 {}

func (s *vmSandbox) run(ctx context.Context, j job) (value.Value, *seal.Certificate, error) {
	hardware := s.hardware(j.call)
	plan, err := s.host.plan(ctx, hardware)
	if err != nil {
		return nil, nil, err
	}
	work, err := s.job(ctx, j)
	if err != nil {
		return nil, nil, err
	}
	if s.typed != nil {
		s.typed.customize(&work)
	}
	done, err := vm.Run(ctx, plan, hardware.Stream, work)
	j.call.passage.noteAttempts(done.Attempts)
	if s.typed != nil {
		s.typed.done, s.typed.err = done, err
	}
	if err == nil && done.Exit != 0 {
		err = exitError(done)
	}
	if err != nil {
		return nil, done.Certificate, err
	}
	result, err := s.result(ctx, work.OutDir)
	if err != nil {
		return nil, done.Certificate, fault.BadResult.Errorf("/out/result.json: %w", err)
	}
	if s.typed == nil && work.OutDir != "" { // a typed command runs once, and names nothing
		if err := s.charge(ctx, j.written, work.OutDir, result); err != nil {
			return nil, done.Certificate, err
		}
	}
	return result, done.Certificate, nil
}

func (s *vmSandbox) job(ctx context.Context, j job) (vm.Job, error) {
	root, err := j.call.root(ctx, s.Task.ImageDigest())
	if err != nil {
		return vm.Job{}, err
	}
	work := vm.Job{
		Root: root.File, Filter: j.call.filter, Disk: s.Task.Disk, MaxOutput: s.Task.Limits.MaxOutput,
		Command: s.Task.Command, Env: slices.Concat(root.Config.Env, j.gate.Env()), User: root.Config.User, Dir: root.Config.Dir,
		Stdout: j.log, Stderr: j.log, Notice: j.call.log.notice, Sinkhole: s.Task.Tier == policy.Hostile, Salvage: s.typed != nil,
	}
	if len(s.Services) > 0 {
		var services []policy.Service
		for _, service := range s.Services {
			services = append(services, service.Parsed)
		}
		if work.Egress, err = proxy.New(j.gate, services); err != nil {
			return vm.Job{}, err
		}
	}
	if s.files != nil {
		work.Inputs, work.Dir = []disk.Source{{At: "task", Tar: s.files}}, "/task"
	}
	dir, err := j.call.folder()
	if err != nil {
		return vm.Job{}, err
	}
	work.Scratch = filepath.Join(dir, "disks")
	if s.Task.Type.Result != nil {
		work.OutDir = filepath.Join(dir, "out")
	}
	if err := errors.Join(os.Mkdir(work.Scratch, 0o700), os.Mkdir(filepath.Join(dir, "out"), 0o700)); err != nil {
		return vm.Job{}, err
	}
	return work, s.addArguments(ctx, &work, j)
}

var jsonPathToFile = strings.NewReplacer(".", "/", "[", "/", "]", "")

// addArguments puts each file and dir under /in, at its place in the arguments,
// and the arguments in /in/args.json.
func (s *vmSandbox) addArguments(ctx context.Context, work *vm.Job, j job) error {
	params := s.Task.Type.Input()
	args, err := files.Rename(ctx, params, value.NewRecord(params.Fields, j.args), func(_ value.Kind, at, handle string) (string, error) {
		source := disk.Source{At: "in/" + jsonPathToFile.Replace(at)}
		if s.typed != nil {
			source.At = "in/" + s.typed.names[at]
		}
		if name, isData := strings.CutPrefix(handle, dataPrefix); isData {
			work.Data = append(work.Data, vm.Mount{At: source.At, File: j.call.disks.data[name].File})
		} else {
			source.Handle = files.Handle(handle)
			work.Inputs = append(work.Inputs, source)
		}
		return "/" + source.At, nil
	})
	if s.typed == nil {
		work.Inputs = append(work.Inputs, disk.Source{At: "in/args.json", Data: args})
	}
	return err
}
