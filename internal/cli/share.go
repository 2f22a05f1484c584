package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/share"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

func pushCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "push BUNDLE REFERENCE",
		Short:   "Upload a bundle to an OCI registry",
		Example: "  cordon push shipping.cordon registry.example.com/acme/shipping:v1",
		Args:    arguments(2, 2),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			b, sig, err := openSigned(args[0])
			if err != nil {
				return err
			}
			pinned, err := share.Push(ctx, args[1], b, sig)
			if err != nil {
				return err
			}
			fmt.Println(text.Escape(pinned))
			say("Pushed %s, identity %s", args[0], b.Contract.Identity())
			if sig != nil {
				say("Its signature, by %s, went with it.", sig.Signer(b.Contract.Identity()))
			}
			if namesImage(b) {
				say("Its images are not in it: callers fetch or import them separately.")
			}
			return nil
		}),
	}
}

func pullCommand() *cobra.Command {
	var out string
	var force bool
	cmd := &cobra.Command{
		Use:     "pull REFERENCE",
		Short:   "Download a bundle from an OCI registry, without endorsing it",
		Example: "  cordon pull registry.example.com/acme/shipping:v1\n  cordon pull registry.example.com/acme/shipping:v2 -o shipping.cordon --force",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			b, path, err := pull(ctx, args[0], out, force)
			if err != nil {
				return err
			}
			fmt.Println(text.Escape(b.Pinned))
			say("Pulled %s, identity %s", path, b.Contract.Identity())
			if b.Signature != nil {
				say("%s", h.Trust.Standing(b.Analysis, b.Signature).Signature())
			}
			say("Pulling endorses nothing. See what it can reveal with: cordon inspect %s", path)
			if namesImage(b.Bundle) {
				say("Fetch its images with: cordon image pull %s", path)
			}
			return nil
		}),
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write the bundle to `FILE` (default NAME.cordon)")
	cmd.Flags().BoolVar(&force, "force", false, "replace the file that -o names, and its signature")
	return cmd
}

func namesImage(b *bundle.Bundle) bool {
	return slices.ContainsFunc(b.Functions, func(f *flow.Function) bool { return len(explain.Images(f)) > 0 })
}

// pull saves a registry's bundle at path, or else as NAME.cordon in the current folder, with its signature
// beside it. A file that holds anything else is kept, unless the caller both names the bundle's and sets replace.
func pull(ctx context.Context, reference, path string, replace bool) (b *share.Pulled, saved string, err error) {
	if path != "" {
		err = store.CheckWritable(path)
	} else if replace { // the author would pick which file is lost
		err = fault.Invalid("--force needs -o, to name the file that it may replace")
	}
	if err == nil {
		b, err = share.Pull(ctx, reference)
	}
	if err != nil {
		return nil, "", err
	}
	// A contract's name has no separator, but it could be a device's on Windows.
	if saved = cmp.Or(path, b.Contract.Name()+".cordon"); path == "" && !filename.Host.Holds(saved) {
		return nil, "", fault.Invalid("%q cannot be a file's name here: choose one with -o", saved)
	}
	return b, saved, savePulled(b, saved, replace)
}

// savePulled orders its writes so that a crash never leaves a signed bundle without a signature.
func savePulled(b *share.Pulled, path string, replace bool) error {
	const advice = "choose another file with -o, or replace it with -o %s --force"
	identity := b.Contract.Identity()
	_, absent := os.Lstat(path)
	oldSig, stale := signer.Beside(path, identity)
	switch {
	case replace:
	case absent == nil && !holds(path, identity):
		return fault.Invalid("%s exists and is not this bundle: "+advice, path, path)
	case stale != nil || oldSig != nil && b.Signature != nil && oldSig.Signer(identity) != b.Signature.Signer(identity):
		return fault.Invalid("%s%s exists and is not the signature that was pulled: "+advice, path, signer.Suffix, path)
	}
	if b.Signature != nil {
		if err := store.WriteFile(path+signer.Suffix, 0o644, b.Signature.Armored()); err != nil {
			return err
		}
	}
	if absent != nil || replace {
		if err := b.Save(path); err != nil {
			return err
		}
	}
	if b.Signature == nil && stale != nil {
		say("This bundle is not signed, so the earlier %s%s is removed.", path, signer.Suffix)
		return os.Remove(path + signer.Suffix)
	}
	return nil
}

func holds(path string, identity digest.Digest) bool {
	b := bundleAt(path)
	return b != nil && b.Contract.Identity() == identity
}
