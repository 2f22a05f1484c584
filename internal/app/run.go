package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/cordon/internal/bulk"
	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/vm"
	"example.com/cordon/internal/vm/machine"
)

// RunOptions describe one command in one VM. A zero limit is the default.
type RunOptions struct {
	CallOptions
	Command []string
	Image   string   // a name, reference or archive; "" for the base image
	Inputs  []string // [NAME=]PATH
	Env     []string // NAME=VALUE
	Tier    *int

	Memory, Disk int64
	CPUs         int
	Timeout      time.Duration // 0 for none

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ErrTimedOut is in the error of a run that passed its time limit.
var ErrTimedOut = errors.New("timed out")

// Run makes a one-step contract of a command, which asking for it endorses, and
// calls it. It returns the command's exit status, unless there is an error.
func (a *App) Run(ctx context.Context, opts RunOptions) (status int, r *receipt.Receipt, err error) {
	cmd := &command{RunOptions: opts, names: map[string]string{}, status: -1}
	b, input, err := a.commandBundle(ctx, cmd)
	if err != nil {
		return 0, nil, err
	}
	caller, err := a.newCaller(b, b.Functions[0], trust.Typed(b.Analysis), opts.CallOptions, cmd)
	if err != nil {
		return 0, nil, err
	}
	defer caller.Close()
	c := caller.newCall()
	defer c.close()
	_, r, err = caller.execute(ctx, c, input)
	switch {
	case r == nil:
		return 0, nil, err
	case r.Steps[0].Cause == fault.Timeout:
		err = fmt.Errorf("%w after %v", ErrTimedOut, opts.Timeout)
	case ctx.Err() == nil:
		err = cmd.err // without the words "step failed"
	}
	// A command that failed or was stopped has still made its output.
	if cmd.out != "" {
		handle, _ := json.Marshal(bulk.Made(cmd.out))
		_, undelivered := caller.out().Deliver(context.WithoutCancel(ctx), dirType, handle)
		err = errors.Join(err, undelivered)
	}
	return cmd.status, r, err
}

var dirType = &value.Type{Kind: value.Dir}

// A command is what cordon run adds to a VM step: the caller's own streams and
// names, and the exit status.
type command struct {
	RunOptions
	names map[string]string // under /in, by parameter

	status int
	out    string // where /out is, once it has been collected
	err    error
}

// linger is how long a stopped command's guest has to hand over its output.
const linger = time.Minute

func (cmd *command) run(ctx context.Context, plan machine.Plan, hardware machine.Hardware, work vm.Job, _ job) (value.Value, *seal.Certificate, error) {
	work.Stdin, work.Stdout, work.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	work.Env = append(work.Env, cmd.Env...)
	if work.OutDir != "" {
		work.Linger = linger
	}
	done, err := vm.Run(ctx, plan, hardware.Stream, work)
	cmd.status, cmd.err = done.Exit, err
	if done.Finished {
		cmd.out = work.OutDir
	}
	if err == nil && done.Exit != 0 {
		err = exitError(done)
	}
	return value.Null, done.Certificate, err
}

// commandBundle returns the contract of a command, and its input.
func (a *App) commandBundle(ctx context.Context, cmd *command) (*Bundle, []byte, error) {
	limits := contract.DefaultLimits(contract.VM, false)
	task := contract.Task{Kind: contract.VM, Command: cmd.Command,
		CPUs: cmp.Or(cmd.CPUs, contract.DefaultCPUs), Disk: cmp.Or(cmd.Disk, contract.DefaultDisk)}
	limits.Timeout, limits.Memory, limits.MaxOutput = cmp.Or(cmd.Timeout, contract.NoTimeLimit), cmp.Or(cmd.Memory, limits.Memory), task.Disk
	task.Limits = limits
	if cmd.Tier != nil {
		task.Tier = policy.Tier(*cmd.Tier)
	}
	if cmd.Out != "" {
		task.Type.Result = dirType
	}
	step, input := contract.Step{Task: "command", Args: map[string]contract.Arg{}}, map[string]string{}
	for i, given := range cmd.Inputs {
		param, path, err := cmd.input(i, given)
		if err != nil {
			return nil, nil, fault.Invalid("--in %s: %w", given, err)
		}
		task.Type.Params = append(task.Type.Params, param)
		step.Args[param.Name], input[param.Name] = contract.Arg{Path: param.Name}, path
	}
	if cmd.Image != "" {
		var err error
		if task.Image, err = a.images().Resolve(ctx, cmd.Image); err != nil {
			return nil, nil, err
		}
	}
	c, err := contract.NewCommand(contract.Spec{Format: contract.Format, Name: "run", Tasks: map[string]contract.Task{"command": task},
		Functions: map[string]contract.Function{"run": {Type: value.Func{Params: task.Type.Params}, Steps: map[string]contract.Step{"command": step}}}})
	if flaw, ok := errors.AsType[*contract.Error](err); ok {
		return nil, nil, fault.Invalid("%w", flaw.Err)
	} else if err != nil {
		return nil, nil, err
	}
	content, err := bundle.New(c, nil)
	if err != nil {
		return nil, nil, err
	}
	b, err := analyze(content)
	data, _ := json.Marshal(input)
	return b, data, err
}

// input makes the i-th --in a parameter.
func (cmd *command) input(i int, given string) (value.Field, string, error) {
	name, path, named := strings.Cut(given, "=")
	if !named || strings.ContainsAny(name, `/\`) {
		full, err := filepath.Abs(strings.TrimPrefix(given, dataPrefix))
		if err != nil {
			return value.Field{}, "", err
		}
		name, path = filepath.Base(full), given
	}
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, `/\`) {
		return value.Field{}, "", errors.New("it needs a name: write NAME=PATH")
	}
	for _, taken := range cmd.names {
		if taken == name {
			return value.Field{}, "", fmt.Errorf("two inputs would be at /in/%s; name one with NAME=PATH", name)
		}
	}
	param := value.Field{Name: fmt.Sprint("in", i+1), Type: dirType}
	cmd.names[param.Name] = name
	if strings.HasPrefix(path, dataPrefix) {
		return param, path, nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		param.Type = &value.Type{Kind: value.File}
	}
	_, err := cmd.Files.Admit(param.Type.Kind, "", path) // here, so that the error names the flag
	return param, path, err
}
