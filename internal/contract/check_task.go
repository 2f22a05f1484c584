package contract

import (
	"regexp"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

func (c *checker) task(name string) error {
	at, t := key{"tasks", name}, c.spec.Tasks[name]
	if err := checkNickname(at, name); err != nil {
		return err
	}
	if err := t.Type.Check(); err != nil {
		return at.errorf("%w", err)
	}
	if err := checkSet(at.at("services"), t.Services, nickname, "service", MaxServices); err != nil {
		return err
	}
	var services []Service
	for _, service := range t.Services {
		endpoint, ok := c.services[service]
		if !ok {
			return at.at("services").errorf("there is no service %q%s", service, text.Suggest(service, sortedKeys(c.services)))
		}
		if endpoint.Parsed.Scheme() == "tcp" && t.Kind != VM {
			return at.at("services").errorf("service %q is a tcp:// tunnel, which only a VM task can use", service)
		}
		c.usedSvc[service] = true
		services = append(services, endpoint.Service)
	}
	if err := checkKind(at, t, services); err != nil {
		return err
	}
	if err := c.limits(at, t); err != nil {
		return err
	}
	encoded, err := c.encode(t)
	c.tasks[name] = digest.Of(Canonical([]any{encoded, services}))
	return err
}

func checkKind(at key, t Task, services []Service) error {
	has := func(kinds ...value.Kind) bool { return t.Type.Input().Has(kinds...) || t.Type.Result.Has(kinds...) }
	switch {
	case t.Kind == VM:
		return checkVM(at, t, services)
	case t.Kind != Program && t.Kind != Component:
		return at.errorf("unknown kind %.40q", t.Kind)
	case t.hasVMFields():
		return at.errorf("command, image, files, cpus, disk and tier are for a VM task")
	case t.Kind == Program && t.Export != "":
		return at.at("export").errorf("export is for a component, and this is a program")
	case t.Kind == Component && (len(t.Export) > 512 || !exportForm.MatchString(t.Export)):
		return at.at("export").errorf(`%.100q is not an export: write "ns:pkg/iface@1.0.0#fn", or "fn"`, t.Export)
	case t.Kind == Component && has(value.File, value.Dir):
		return at.errorf("a component cannot take or return a file or dir; use a program or a VM task")
	case has(value.Dir):
		return at.errorf("a program can take or return a file, but a dir needs a VM task")
	}
	if _, err := digest.Parse(string(t.Wasm)); err != nil {
		return at.at("wasm").errorf("%w", err)
	}
	return nil
}

var exportForm = regexp.MustCompile(`^([A-Za-z0-9:/@.+-]+#)?[A-Za-z0-9-]+$`)

func (c *checker) limits(at key, t Task) error {
	l, most := t.Limits, maxLimits
	most.Timeout = c.maxTimeout
	if t.Kind != VM {
		most.Memory = 4 << 30 // wasm32 addresses no more
		if !t.Type.Result.Has(value.File) {
			most.MaxOutput = value.MaxSize
		}
	}
	switch {
	case l.Timeout < minLimits.Timeout || l.Timeout > most.Timeout:
		return at.at("timeout").errorf("timeout must be from %v to %v", minLimits.Timeout, most.Timeout)
	case l.Memory < minLimits.Memory || l.Memory > most.Memory:
		return at.at("memory").errorf("memory must be from %s to %s", text.Size(minLimits.Memory), text.Size(most.Memory))
	case l.MaxOutput < minLimits.MaxOutput || l.MaxOutput > most.MaxOutput:
		return at.at("max-output").errorf("max-output must be from %s to %s", text.Size(minLimits.MaxOutput), text.Size(most.MaxOutput))
	case len(t.Services) == 0 && l.MaxRequests != 0:
		return at.at("max-requests").errorf("max-requests is set, but the task has no services")
	case len(t.Services) > 0 && (l.MaxRequests < 1 || l.MaxRequests > most.MaxRequests):
		return at.at("max-requests").errorf("max-requests must be from 1 to %d", most.MaxRequests)
	}
	return nil
}
