package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/trust"
)

func policyCommand() *cobra.Command {
	var path string
	check := &cobra.Command{
		Use:   "check [BUNDLE...]",
		Short: "Check the policy's files, and that each bundle complies",
		Long: `Exits 3 if the policy cannot be read, or if a bundle breaks its signers or classes.
The other rules are about a call's flags, and are checked at each call.
It needs no endorsement, and runs nothing.`,
		Example: "  cordon policy check --policy company/policy.toml dist/*.cordon",
	}
	check.RunE = action(func(_ context.Context, h *host.Host, args []string) error {
		read := h.Trust.Policy
		if check.Flags().Changed("policy") {
			read = func() (policyfile.Policy, error) { return trust.ReadPolicy(path) }
		}
		p, err := read()
		if err != nil {
			return err
		}
		if p.Files() == nil {
			say("warning: there is no policy, so any bundle complies; name one with --policy")
		} else {
			say("The policy is %s.", text.List(p.Files()))
		}
		var failures []error
		for _, arg := range args {
			failures = append(failures, checkBundle(p, arg))
		}
		return errors.Join(failures...)
	})
	check.Flags().StringVar(&path, "policy", "", "check against `FILE` alone, and not this machine's policy")
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Check bundles against the policy",
		Long: `/etc/cordon/policy.toml and $CORDON_HOME/policy.toml both apply, to every endorsement and call.
They guard against mistakes, and not against a user who controls the machine.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(check)
	return cmd
}

func checkBundle(p policyfile.Policy, path string) error {
	b, sig, err := openSigned(path)
	if err != nil {
		return err
	}
	breaches := p.Bundle(b.Analysis, sig.Signer(b.Contract.Identity()), time.Now())
	for i, breach := range breaches {
		breaches[i] = path + ": " + breach
	}
	verdict := "complies"
	if breaches != nil {
		verdict = "does not comply"
	}
	_, err = fmt.Printf("%s %s\n", text.Escape(path), verdict)
	return errors.Join(breaches.Err(), err)
}

// openSigned opens a bundle, and the signature beside it if there is one.
func openSigned(path string) (*bundle.Bundle, *signer.Signature, error) {
	b, err := bundle.Open(path)
	if err != nil {
		return nil, nil, err
	}
	sig, err := signer.Beside(path, b.Contract.Identity())
	return b, sig, err
}
