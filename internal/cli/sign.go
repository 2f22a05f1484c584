package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/store"
)

func signCommand() *cobra.Command {
	var keyPath string
	cmd := &cobra.Command{
		Use:   "sign BUNDLE --key FILE",
		Short: "Sign a bundle with an SSH key",
		Long: `Writes BUNDLE.sig, an SSH signature of the bundle's identity in the namespace cordon.
Keep it beside the bundle; push and pull carry it.

If the key has a passphrase, it is asked for on the terminal, or else read from stdin.`,
		Example: "  cordon sign shipping.cordon --key ~/.ssh/id_ed25519",
		Args:    arguments(1, 1),
		RunE: action(func(ctx context.Context, _ *host.Host, args []string) error {
			b, err := bundle.Open(args[0])
			if err != nil {
				return err
			}
			identity, path := b.Contract.Identity(), args[0]+signer.Suffix
			if err := store.CheckWritable(path); err != nil {
				return err
			}
			key, err := signer.ReadKey(keyPath, func() ([]byte, error) { return passphrase(ctx, keyPath) })
			if err != nil {
				return err
			}
			sig, err := signer.Sign(identity, key)
			if err != nil {
				return err
			}
			old, _ := signer.Beside(args[0], identity) // a wrong one is no loss
			if err := store.WriteFile(path, 0o644, sig.Armored()); err != nil {
				return err
			}
			say("Signed %s (%s) with %s, in %s", b.Contract.Name(), identity.Short(), sig.Signer(identity), path)
			if old != nil && old.Signer(identity) != sig.Signer(identity) {
				say("That replaces the signature by %s: a bundle has one signer.", old.Signer(identity))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&keyPath, "key", "", "the private key's `FILE`, as ssh-keygen wrote it")
	_ = cmd.MarkFlagRequired("key") // which exists
	return cmd
}

func passphrase(ctx context.Context, keyPath string) ([]byte, error) {
	stdin := int(os.Stdin.Fd())
	if echoing, err := term.GetState(stdin); err == nil {
		defer func() { _ = term.Restore(stdin, echoing) }() // after Ctrl-C too
		defer fmt.Fprintln(os.Stderr)
		fmt.Fprint(os.Stderr, "Passphrase: ")
		return interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(stdin) })
	}
	return interruptible(ctx, func() ([]byte, error) {
		line, _, _ := bufio.NewReader(os.Stdin).ReadLine()
		if len(line) == 0 {
			return nil, fault.Invalid("%s has a passphrase, and there is no terminal to ask on: give it on stdin", keyPath)
		}
		return bytes.Clone(line), nil
	})
}
