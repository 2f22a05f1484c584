package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/e2b"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/profile"
)

// templateFlags are the flags of serve that offer sandboxes.
type templateFlags struct {
	profiles, approve []string
	warm              int
}

func (f *templateFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.profiles, "profile", nil, "offer sandboxes of this profile to E2B's SDKs, as a template: `NAME|FILE` (repeatable; the first is also base)")
	flags.StringArrayVar(&f.approve, "approve", nil, "approve without asking the profile file whose digest is `DIGEST` (repeatable)")
	flags.IntVar(&f.warm, "warm", 0, "keep `N` unused sandboxes of each profile ready")
}

// start returns the server of sandboxes, or nil if no profile was given.
func (f *templateFlags) start(ctx context.Context, h *host.Host, cfg cordon.Config) (*e2b.Server, error) {
	if len(f.profiles) == 0 {
		if f.warm != 0 || len(f.approve) > 0 {
			return nil, fault.Invalid("--warm and --approve need --profile")
		}
		return nil, nil
	}
	var templates []e2b.Template
	unused := slices.Clone(f.approve)
	for _, which := range f.profiles {
		approve := ""
		if profile.IsPath(which) {
			file, err := readProfileFile(which)
			if err != nil {
				return nil, err
			}
			if slices.Contains(f.approve, string(file.Digest)) {
				approve = string(file.Digest)
				unused = slices.DeleteFunc(unused, func(digest string) bool { return digest == approve })
			}
		}
		t, err := readTemplate(ctx, h, which, approve)
		if err != nil {
			return nil, err
		}
		templates = append(templates, t)
	}
	if len(unused) > 0 {
		return nil, fault.Refused("not approved: no profile file, in this folder and as it is now, has the digest %.80q; see cordon profile show FILE", unused[0])
	}
	return e2b.New(ctx, e2b.Config{Cordon: cfg, Templates: templates, Warm: f.warm, Notice: say})
}

// readTemplate reads a profile as sandbox create does.
func readTemplate(ctx context.Context, h *host.Host, which, approve string) (t e2b.Template, err error) {
	if t.Name = which; which == "" {
		return t, fault.Invalid("--profile needs a name or a file")
	} else if profile.IsPath(which) {
		t.Name = strings.TrimSuffix(filepath.Base(which), filepath.Ext(which))
	}
	run, unused, err := profileFlags{which: which, approve: approve}.sandbox(ctx, h, &t.Options)
	if err == nil && unused {
		say("A sandbox does not use the command or out of the profile %s.", which)
	}
	t.Command = run.Command
	return t, err
}
