package e2b

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A Template is a profile that clients can ask for by name. Its Command's Timeout
// is the longest that a sandbox may run, from when it is created or resumed.
type Template struct {
	Name    string
	Command cordon.Command
	Options cordon.SandboxOptions
}

type template struct {
	Template
	longest time.Duration
	grant   digest.Digest // of all that its sandboxes are given
	warm    []*sandbox    // guarded by the server's mu
}

func newTemplate(given Template) (*template, error) {
	if len(given.Options.Ports) > 0 || given.Options.Idle != 0 {
		return nil, fault.Invalid("the profile %s has publish or idle, which a served sandbox cannot have: use a profile without them", given.Name)
	}
	t := &template{Template: given, longest: cmp.Or(given.Command.Timeout, 30*24*time.Hour)}
	c := &t.Command
	c.Timeout = 0 // or it would count the time in the pool
	c.Memory = cmp.Or(c.Memory, contract.DefaultLimits(contract.VM, true).Memory)
	c.CPUs, c.Disk = cmp.Or(c.CPUs, contract.DefaultCPUs), cmp.Or(c.Disk, contract.DefaultDisk)
	t.Options.Tied = true
	grant, err := json.Marshal([]any{c.Image, c.Inputs, c.Work, c.Root, c.Include, c.Exclude, c.Env, c.User, c.Dir, c.Tier, c.AllowHosts,
		c.Memory, c.Disk, c.CPUs, c.MaxRequests, c.Routes, c.CAFiles, c.Proxy, c.Secrets, c.OAuth, c.Retry, c.Accel, c.Kernel, c.QEMUPin})
	t.grant = digest.Of(grant)
	return t, err
}

// A narrowing is what a request takes away from its template.
type narrowing struct {
	CPUs     int   `json:"cpuCount"`
	MemoryMB int64 `json:"memoryMB"`
	Internet *bool `json:"allow_internet_access"`
	Network  struct {
		Allow  []string `json:"allowOut"`
		Deny   []string `json:"denyOut"`
		Public bool     `json:"allowPublicTraffic"`
	} `json:"network"`
}

// narrow returns the template's command less what n takes away, and whether that is nothing.
func (t *template) narrow(n narrowing) (c cordon.Command, whole bool, err error) {
	c = t.Command
	switch {
	case n.Network.Public:
		return c, false, unsupported("public traffic to a sandbox")
	case n.CPUs < 0 || n.MemoryMB != 0 && n.MemoryMB < 128:
		return c, false, invalid("a sandbox needs a cpuCount of at least 1, and a memoryMB of at least 128")
	case n.CPUs > c.CPUs || n.MemoryMB > c.Memory>>20:
		return c, false, refuse(http.StatusForbidden, "the template %s has cpuCount %d and memoryMB %d, and a request cannot have more", t.Name, c.CPUs, c.Memory>>20)
	}
	c.CPUs, c.Memory = cmp.Or(n.CPUs, c.CPUs), cmp.Or(n.MemoryMB<<20, c.Memory)
	c.AllowHosts, err = narrowHosts(c.AllowHosts, n.Network.Allow, n.Network.Deny, n.Internet != nil && !*n.Internet)
	return c, c.CPUs == t.Command.CPUs && c.Memory == t.Command.Memory && slices.Equal(c.AllowHosts, t.Command.AllowHosts), err
}

// narrowHosts returns what is left of the granted hosts. If allow names any, only those are left, even if all else is denied.
func narrowHosts(granted, allow, deny []string, denyAll bool) (left []string, err error) {
	var denied []policy.Service
	for _, name := range deny {
		if prefix, err := netip.ParsePrefix(name); err == nil && prefix.Bits() == 0 {
			denyAll = true
			continue
		}
		host, err := parseName(name)
		if err != nil {
			return nil, err
		}
		denied = append(denied, host)
	}
	if len(allow) == 0 && !denyAll {
		left = slices.Clone(granted)
	}
	for _, name := range allow {
		host, err := parseName(name)
		if err != nil {
			return nil, err
		}
		before := len(left)
		for _, wide := range granted {
			if s := serviceOf(wide); s.CoversHost(host) {
				left = append(left, fmt.Sprintf("%s://%s:%d%s", s.Scheme(), host.Authority(), s.Port(), s.Prefix()))
			}
		}
		if len(left) == before {
			return nil, refuse(http.StatusForbidden, "the template does not allow %s, and a request cannot add a host", name)
		}
	}
	for _, host := range denied {
		left = slices.DeleteFunc(left, func(s string) bool { return host.CoversHost(serviceOf(s)) })
	}
	for _, host := range denied {
		if i := slices.IndexFunc(left, func(s string) bool { return serviceOf(s).CoversHost(host) }); i >= 0 {
			return nil, unsupported("denying %s, which is only a part of %s: name what you need in allowOut", host.Authority(), left[i])
		}
	}
	return left, nil
}

// parseName reads a host or *.host.
func parseName(name string) (policy.Service, error) {
	if _, err := netip.ParseAddr(name); err == nil || strings.ContainsAny(name, ":/") {
		return policy.Service{}, unsupported("the network rule %.80q: give a host's name, or deny 0.0.0.0/0", name)
	}
	host, err := policy.ParseService("https://" + name)
	if err != nil {
		return host, invalid("the network rule %.80q: %v", name, err)
	}
	return host, nil
}

// serviceOf reads an allowed host, with which a sandbox has already been started.
func serviceOf(allowed string) policy.Service {
	s, _ := policy.ParseAllowed(allowed)
	return s
}
