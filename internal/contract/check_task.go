package contract

import (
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
	if err := checkKind(at, t); err != nil {
		return err
	}
	if err := checkLimits(at, t); err != nil {
		return err
	}
	encoded, err := c.encode(t)
	c.tasks[name] = digest.Of(Canonical([]any{encoded, services}))
	return err
}

func checkKind(at key, t Task) error {
	if t.Kind != Program {
		return at.errorf("unknown kind %.40q", t.Kind)
	}
	if _, err := digest.Parse(string(t.Wasm)); err != nil {
		return at.at("wasm").errorf("%w", err)
	}
	if t.Type.Input().Has(value.File, value.Dir) || t.Type.Result.Has(value.File, value.Dir) {
		return at.errorf("a program cannot take or return a file or dir")
	}
	return nil
}

func checkLimits(at key, t Task) error {
	l, most := t.Limits, maxLimits
	if t.Kind != VM {
		most.Memory, most.MaxOutput = 4<<30, value.MaxSize // wasm32 addresses no more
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
