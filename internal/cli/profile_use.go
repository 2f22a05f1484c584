package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/profile"
)

// profileFlags let a command that has the flags of run start from a profile.
type profileFlags struct {
	which, approve string
	unattended     bool // stdin is not the user's, even if it is a terminal
}

func (p *profileFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&p.which, "profile", "", "start from a saved profile, or from a profile file once you approve it: `NAME|FILE`")
	flags.StringVar(&p.approve, "approve", "", "approve the profile file without asking if its digest is `DIGEST`, and otherwise refuse")
}

// use fills in flags from the profile, if one was named, and returns its command.
func (p *profileFlags) use(ctx context.Context, h *host.Host, flags *pflag.FlagSet) ([]string, error) {
	var saved storedProfile
	var err error
	switch {
	case profile.IsPath(p.which):
		var s profile.Settings
		s, err = p.approved(ctx, h, flags.Changed("approve"))
		saved = fromSettings(s)
	case flags.Changed("approve"):
		err = fault.Invalid("--approve needs --profile FILE")
	case p.which != "":
		saved, err = loadProfile(h, p.which)
	}
	if err != nil {
		return nil, err
	}
	if err := saved.fill(flags); err != nil {
		return nil, fault.Invalid("the profile %s: %w", p.which, err)
	}
	return saved.Command, nil
}

// sandbox returns the settings of the profile alone, for a server to make sandboxes of, and
// whether it had a command or an out, which those do not use.
func (p profileFlags) sandbox(ctx context.Context, h *host.Host, opts *cordon.SandboxOptions) (f *runFlags, unused bool, err error) {
	var flags pflag.FlagSet
	f, given := new(runFlags), p
	p.add(&flags) // which resets p
	f.add(&flags)
	addSandboxFlags(&flags, opts)
	if p.which = given.which; given.approve != "" {
		_ = flags.Set("approve", given.approve) // which takes any string
	}
	command, err := p.use(ctx, h, &flags)
	if err == nil {
		err = f.complete(ctx, &flags)
	}
	unused = command != nil || f.Out != ""
	f.Out, f.Interactive = "", false // so that one profile serves run too
	return f, unused, err
}

// approved returns the settings of the profile file, and asks first if need be.
func (p *profileFlags) approved(ctx context.Context, h *host.Host, answered bool) (profile.Settings, error) {
	f, err := readProfileFile(p.which)
	if err != nil {
		return nil, err
	}
	if answered && p.approve != string(f.Digest) {
		return nil, fault.Refused("not approved: %s, in this folder and as it is now, does not have the digest given to --approve; see cordon profile show %[1]s", p.which)
	}
	return profile.Approvals{Home: h.Home}.Use(f, func(review string) error {
		if answered {
			return nil
		}
		fmt.Fprint(os.Stderr, review)
		if p.unattended || !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
			return fault.Refused("not approved: there is no terminal to ask on; once you have reviewed it, add --approve %s", f.Digest)
		}
		if !confirm(ctx, "Approve this profile file?") {
			return fault.Refused("not approved")
		}
		return nil
	})
}

// readProfileFile refuses a value that its flag would, so that no one is asked about it.
func readProfileFile(path string) (*profile.File, error) {
	return profile.Read(path, func(s profile.Settings) error {
		var trial pflag.FlagSet
		new(runFlags).add(&trial)
		addSandboxFlags(&trial, new(cordon.SandboxOptions))
		return fromSettings(s).fill(&trial)
	})
}

func fromSettings(s profile.Settings) storedProfile {
	p := storedProfile{Flags: maps.Clone(s), Command: s[profile.CommandKey]}
	delete(p.Flags, profile.CommandKey)
	return p
}

// fill sets flags. One that was typed wins, or adds to the profile's if it can be repeated.
func (p storedProfile) fill(flags *pflag.FlagSet) (err error) {
	var ofSandbox pflag.FlagSet
	addSandboxFlags(&ofSandbox, new(cordon.SandboxOptions))
	for _, saved := range slices.Sorted(maps.Keys(p.Flags)) {
		flag := flags.Lookup(saved)
		if flag == nil && ofSandbox.Lookup(saved) != nil { // so that one profile serves run too
			continue
		}
		if flag == nil || saved == "profile" || saved == "approve" {
			return fmt.Errorf("it has the flag %.40q, which this command cannot take from it", saved)
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			err = list.Replace(slices.Concat(p.Flags[saved], list.GetSlice()))
		} else if len(p.Flags[saved]) != 1 {
			err = fmt.Errorf("--%s takes one value", saved)
		} else if !flag.Changed {
			err = flags.Set(saved, p.Flags[saved][0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
