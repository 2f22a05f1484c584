package cordon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/text"
)

// Allow lets the sandbox reach a host, *.host or service URL, at once and at later starts.
// All that has ever gone into the sandbox can then reach that host.
func (s *Sandbox) Allow(ctx context.Context, host string) error {
	service, err := policy.ParseAllowed(host)
	if err != nil {
		return fault.Invalid("%w", err)
	}
	return s.locked(func(r *lasting.Record) error {
		if policy.Tier(r.Settings.Tier) != policy.Networked {
			return fault.Refused("the sandbox %s was created with --tier 0, so it can never reach a host", s.Name())
		}
		before := r.Hosts
		if err := allow(r, []string{host}); err != nil {
			return err
		}
		if _, err := s.pipeline().Plan(ctx, r); err != nil {
			return err
		}
		exposure, err := egress.Config{Routes: r.Settings.Routes, Proxy: r.Settings.Proxy, OAuth: r.Settings.OAuth}.Survey(service)
		if err != nil {
			return err
		}
		if err := s.log(journal.Allow, service, &journal.Intent{Exposure: []receipt.Exposure{exposure}}); err != nil { // nothing is allowed off the record
			return err
		}
		if err := s.keeper.Folder.Write(r); err != nil {
			return err
		}
		if err = s.keeper.Reload(ctx, false); err != nil {
			r.Hosts = before
			return errors.Join(err, s.keeper.Folder.Write(r), s.keeper.Reload(context.WithoutCancel(ctx), false), s.log(journal.Deny, service, nil))
		}
		return nil
	})
}

// allow adds hosts to a record.
func allow(r *lasting.Record, hosts []string) error {
	services, err := allowedServices(slices.Concat(r.Hosts, hosts))
	r.Hosts = nil
	for _, service := range services {
		r.Hosts = append(r.Hosts, service.URL)
	}
	slices.Sort(r.Hosts)
	r.Ever = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Ever, r.Hosts))))
	return err
}

// Deny undoes Allow, and cuts the sandbox's open connections to that host. A bare name
// stands for all of its schemes, ports and paths. It is an error if that leaves part of it allowed.
func (s *Sandbox) Deny(ctx context.Context, host string) error {
	denied, err := policy.ParseAllowed(host)
	if err != nil {
		return fault.Invalid("%w", err)
	}
	bare := !strings.ContainsAny(host, ":/")
	return s.locked(func(r *lasting.Record) error {
		var kept []string
		for _, url := range r.Hosts {
			switch allowed, err := policy.ParseService(url); {
			case err != nil:
				return err
			case covers(denied, allowed) || bare && denied.CoversHost(allowed):
			case allowed.Overlaps(denied) || bare && allowed.CoversHost(denied):
				return fault.Invalid("nothing was denied, since %s is wider than %s: deny that, and then allow what you still want", allowed, host)
			default:
				kept = append(kept, url)
			}
		}
		if len(kept) == len(r.Hosts) {
			if err := s.keeper.Reload(ctx, true); err != nil { // an earlier deny may have been interrupted
				return err
			}
			return fault.Invalid("the sandbox %s cannot reach %s as it is; it is allowed %s", s.Name(), host, cmp.Or(text.List(r.Hosts), "no host"))
		}
		r.Hosts = kept
		if err := s.keeper.Folder.Write(r); err != nil {
			return err
		}
		if err := s.log(journal.Deny, denied, nil); err != nil {
			s.host.Events.Notice("warning: this change is not in the log: %v", err)
		}
		return s.keeper.Reload(context.WithoutCancel(ctx), true)
	})
}

func (s *Sandbox) log(event string, service policy.Service, intent *journal.Intent) error {
	if rules, _ := s.host.Trust.Policy(); !s.keeper.Journal && !rules.Logs() { // one that cannot be read has refused any allow
		return nil
	}
	return s.host.Journal.Append(journal.Entry{Time: time.Now(), Event: event, Sandbox: s.Name(), Host: service.String(), Intent: intent})
}
