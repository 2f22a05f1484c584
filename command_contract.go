package cordon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/run"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/value"
)

// contract returns the command as a contract, and gives work its input.
func (c *Command) contract(ctx context.Context, h *host.Host, work *run.Command) (none contract.Own, err error) {
	services, err := allowedServices(c.AllowHosts)
	if err != nil {
		return none, err
	}
	task, err := c.task(len(services) > 0)
	if err != nil {
		return none, err
	}
	input := map[string]string{}
	for i, given := range c.Inputs {
		param, path, err := c.input(i, given, work.Names)
		if err != nil {
			return none, fault.Invalid("--in %s: %w", given, err)
		}
		task.Type.Params, input[param.Name] = append(task.Type.Params, param), path
	}
	work.Input, _ = json.Marshal(input) // strings always encode
	images := h.Images(h.Events)
	if c.Image != "" {
		if task.Image, err = images.Resolve(ctx, c.Image); err != nil {
			return none, err
		}
	}
	if len(c.Args) == 0 {
		if c.Image == "" {
			return none, fault.Invalid("there is no command to run: give one after --, or name an image that has its own with --image")
		}
		settings, err := images.Settings(task.ImageDigest())
		if task.Command, work.StopSignal = settings.Command(), settings.StopSignal; len(task.Command) == 0 {
			return none, cmp.Or(err, fault.Invalid("the image %s has no Entrypoint or Cmd: give a command after --", c.Image))
		}
	}
	return contract.Command(task, services)
}

// task returns the command as a task, but for its parameters and image.
func (c *Command) task(networked bool) (contract.Task, error) {
	task := contract.Task{Command: c.Args, CPUs: cmp.Or(c.CPUs, contract.DefaultCPUs), Disk: cmp.Or(c.Disk, contract.DefaultDisk),
		Limits: contract.DefaultLimits(contract.VM, networked)}
	l := &task.Limits
	l.Timeout, l.Memory, l.MaxOutput = cmp.Or(c.Timeout, contract.NoTimeLimit), cmp.Or(c.Memory, l.Memory), task.Disk
	l.MaxRequests = cmp.Or(c.MaxRequests, l.MaxRequests)
	if c.Out != "" {
		task.Type.Result = &value.Type{Kind: value.Dir}
	}
	if c.Tier != nil {
		task.Tier = policy.Tier(*c.Tier)
	} else if networked {
		task.Tier = policy.Networked
	}
	secrets := len(c.Secrets)+len(c.OAuth) > 0
	if secrets && !networked && !task.Tier.Quarantined() && c.lasting == "" { // a sandbox may be allowed it later
		return task, fault.Invalid("--oauth or --secret needs --allow-host for the host that it goes to")
	}
	if err := task.Tier.Allows(policy.Wants{Services: networked, Secrets: secrets}); err != nil {
		return task, fault.Refused("%w", err)
	}
	return task, nil
}

// input makes the i-th --in a parameter.
func (c *Command) input(i int, given string, names map[string]string) (value.Field, string, error) {
	name, path, named := strings.Cut(given, "=")
	if !named || strings.ContainsAny(name, `/\`) {
		full, err := filepath.Abs(strings.TrimPrefix(given, sandbox.DataPrefix))
		if err != nil {
			return value.Field{}, "", err
		}
		name, path = filepath.Base(full), given
	}
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, `/\`) {
		return value.Field{}, "", errors.New("it needs a name: write NAME=PATH")
	}
	for _, taken := range names {
		if taken == name {
			return value.Field{}, "", fmt.Errorf("two inputs would be at /in/%s; name one with NAME=PATH", name)
		}
	}
	param := value.Field{Name: fmt.Sprint("in", i+1), Type: &value.Type{Kind: value.Dir}}
	names[param.Name] = name
	if strings.HasPrefix(path, sandbox.DataPrefix) {
		return param, path, nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		param.Type = &value.Type{Kind: value.File}
	}
	_, err := files.Filter{Root: c.Root, Anywhere: true, Include: c.Include}.Admit(param.Type.Kind, "", path) // here, so that the error names the flag
	return param, path, err
}

// allowedServices makes a service of each --allow-host: a host, a *.host or a
// service URL. One that another covers is dropped.
func allowedServices(hosts []string) (map[string]contract.Service, error) {
	var all []policy.Service
	for _, host := range hosts {
		s, err := policy.ParseAllowed(host)
		if err != nil {
			return nil, fault.Invalid("--allow-host: %w", err)
		}
		if slices.ContainsFunc(all, func(o policy.Service) bool { return covers(o, s) }) {
			continue
		}
		all = slices.DeleteFunc(all, func(o policy.Service) bool { return covers(s, o) })
		if i := slices.IndexFunc(all, s.Overlaps); i >= 0 {
			return nil, fault.Invalid("--allow-host: %s overlaps %s; a request must belong to one of them", s, all[i])
		}
		all = append(all, s)
	}
	services := map[string]contract.Service{}
	for i, s := range all {
		services[fmt.Sprint("host", i)] = contract.Service{URL: s.String()}
	}
	return services, nil
}

func covers(wide, narrow policy.Service) bool {
	return wide.Scheme() == narrow.Scheme() && wide.Port() == narrow.Port() && wide.CoversHost(narrow) &&
		strings.HasPrefix(narrow.Prefix()+"/", wide.Prefix()+"/")
}
