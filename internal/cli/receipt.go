package cli

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
)

// receiptFlags say what becomes of a run's receipt.
type receiptFlags struct {
	path    string
	verbose bool
}

func (f *receiptFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "receipt", "", "write the receipt to `FILE`")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show each step's outcome and certificate")
}

// check refuses a receipt that could not be saved, or that would replace one of the call's sources.
func (f *receiptFlags) check(sources ...string) error {
	if f.path == "" {
		return nil
	}
	if target, err := os.Stat(f.path); err == nil {
		for _, source := range sources {
			if info, err := os.Stat(source); err == nil && os.SameFile(info, target) {
				return fault.Invalid("the receipt would replace %s; give --receipt another file", source)
			}
		}
	}
	return store.CheckWritable(f.path)
}

// write shows or saves a receipt as asked.
func (f *receiptFlags) write(r *cordon.Receipt) error {
	if r == nil {
		return nil
	}
	if f.verbose {
		record := contents(r)
		for _, step := range record.Steps {
			say("step %q: %s", step.Name, step.Outcome)
			showCertificate(step.Certificate)
		}
		showGates(record.Release)
	}
	if f.path == "" {
		return nil
	}
	data, err := r.MarshalJSON()
	if err != nil {
		return err
	}
	return store.WriteFile(f.path, 0o600, data)
}

func contents(r *cordon.Receipt) (record receipt.Receipt) {
	data, _ := r.MarshalJSON() // a receipt always encodes, and decodes again
	_ = json.Unmarshal(data, &record)
	return record
}

func showCertificate(lines []seal.Line) {
	for _, line := range lines {
		say("  %-8s  %s: %s", line.Basis, line.Claim, line.Detail)
	}
}

// withRef gives a command --ref, which reaches its runs in their context.
func withRef(cmd *cobra.Command) *cobra.Command {
	ref := cmd.Flags().String("ref", "", "put your own reference, `TEXT`, in the log and the receipt")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		cmd.SetContext(cordon.WithRef(cmd.Context(), *ref))
		return receipt.CheckRef(*ref)
	}
	return cmd
}
