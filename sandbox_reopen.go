package cordon

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/text"
)

// ReopenSandbox is OpenSandbox, for a program that would call CreateSandbox with the same arguments if there were none.
//
// It refuses a sandbox that was created with other settings, or can still reach a host that c has since
// lost. What Allow and Deny have done stands, and Config.Events is told how that differs from c.
func ReopenSandbox(cfg Config, name string, c Command, opts SandboxOptions) (*Sandbox, error) {
	s, err := cfg.sandbox(name)
	if err != nil {
		return nil, err
	}
	s.keeper.Tied = opts.Tied
	want, err := c.record(opts)
	if err != nil {
		return nil, err
	}
	have, err := s.keeper.Folder.Read()
	if err != nil {
		return nil, err
	}
	if changed := differences(have, want); changed != nil {
		return nil, fault.Refused("the sandbox %s was created with other settings (%s): choose another name, or remove it with cordon sandbox rm %[1]s, which keeps the changes to its work folder",
			name, text.List(changed))
	}
	for _, url := range have.Hosts {
		switch {
		case slices.Contains(want.Hosts, url):
		case slices.Contains(have.Given.Hosts, url):
			return nil, fault.Refused("the sandbox %s can still reach %s, which its settings no longer allow: run cordon sandbox deny %[1]s '%[2]s'", name, url)
		default:
			s.host.Events.Notice("the sandbox %s can also reach %s, which was allowed after it was created", name, url)
		}
	}
	for _, url := range want.Hosts {
		if !slices.Contains(have.Hosts, url) {
			s.host.Events.Notice("the sandbox %s cannot reach %s, though its settings have that (cordon sandbox allow %[1]s '%[2]s' would allow it)", name, url)
		}
	}
	return s, nil
}

// given returns what a new record has that its starts, Allow and Deny will change.
func given(r *lasting.Record, ports []string) lasting.Given {
	g := lasting.Given{Hosts: slices.Clone(r.Hosts), Ports: ports}
	for _, in := range r.Settings.Inputs {
		name, path, named := strings.Cut(in, "=")
		if !named {
			name, path = "", in
		}
		if !sandbox.IsData(in) && !filepath.IsAbs(path) && r.Settings.Root == "" {
			in = name + "=" + filepath.Join(r.From, path)
		}
		g.Inputs = append(g.Inputs, in)
	}
	return g
}

// differences names the settings that two sandboxes were not both created with, apart from hosts.
// It goes by the stored form, so that no new setting can be overlooked.
func differences(a, b *lasting.Record) (names []string) {
	var fields [2]map[string]json.RawMessage
	for i, r := range []*lasting.Record{a, b} {
		s := r.Settings
		s.Pinned, s.Inputs = "", r.Given.Inputs
		data, _ := json.Marshal(s) // it has only strings and numbers
		_ = json.Unmarshal(data, &fields[i])
	}
	either := maps.Clone(fields[0])
	maps.Copy(either, fields[1])
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if !slices.Equal(fields[0][name], fields[1][name]) {
			names = append(names, "--"+strings.ReplaceAll(name, "_", "-"))
		}
	}
	if !slices.Equal(a.Given.Ports, b.Given.Ports) {
		names = append(names, "--publish")
	}
	return names
}
