package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/value"
)

var dirType = &value.Type{Kind: value.Dir}

// task returns the command as a task, but for its parameters and image.
func (cmd *command) task(services map[string]contract.Service) (contract.Task, error) {
	task := contract.Task{Kind: contract.VM, Command: cmd.Command, Services: slices.Sorted(maps.Keys(services)),
		CPUs: cmp.Or(cmd.CPUs, contract.DefaultCPUs), Disk: cmp.Or(cmd.Disk, contract.DefaultDisk),
		Limits: contract.DefaultLimits(contract.VM, len(services) > 0)}
	l := &task.Limits
	l.Timeout, l.Memory, l.MaxOutput = cmp.Or(cmd.Timeout, contract.NoTimeLimit), cmp.Or(cmd.Memory, l.Memory), task.Disk
	l.MaxRequests = cmp.Or(cmd.MaxRequests, l.MaxRequests)
	if cmd.Out != "" {
		task.Type.Result = dirType
	}
	if cmd.Tier != nil {
		task.Tier = policy.Tier(*cmd.Tier)
	} else if len(services) > 0 {
		task.Tier = policy.Networked
	}
	secrets := len(cmd.Egress.Secrets) > 0
	if secrets && len(services) == 0 && !task.Tier.Quarantined() {
		return task, fault.Invalid("--secret needs --allow-host for the host that it goes to")
	}
	if err := task.Tier.Allows(policy.Wants{Services: len(services) > 0, Secrets: secrets}); err != nil {
		return task, fault.Refused("%w", err)
	}
	return task, nil
}

// commandBundle returns the contract of a command, and its input.
func (a *App) commandBundle(ctx context.Context, cmd *command) (*Bundle, []byte, error) {
	services, err := allowedServices(cmd.AllowHosts)
	if err != nil {
		return nil, nil, err
	}
	task, err := cmd.task(services)
	if err != nil {
		return nil, nil, err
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
		if task.Image, err = a.images().Resolve(ctx, cmd.Image); err != nil {
			return nil, nil, err
		}
	}
	if len(task.Command) == 0 {
		if task.Command, err = a.ownCommand(cmd, task); err != nil {
			return nil, nil, err
		}
	}
	c, err := contract.NewCommand(contract.Spec{Format: contract.Format, Name: "run", Services: services, Tasks: map[string]contract.Task{"command": task},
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

// ownCommand returns the command of the task's image.
func (a *App) ownCommand(cmd *command, task contract.Task) ([]string, error) {
	if task.Image == "" {
		return nil, fault.Invalid("there is no command to run: give one after --, or name an image that has its own with --image")
	}
	settings, err := a.images().Settings(task.ImageDigest())
	if err == nil && len(settings.Command()) == 0 {
		err = fault.Invalid("the image %s has no Entrypoint or Cmd: give a command after --", cmd.Image)
	}
	cmd.stopSignal = settings.StopSignal
	return settings.Command(), err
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
