package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/trust"
)

// version is set by the linker: see tools/package.mk.
var version = "0.0.0+unknown"

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show the version of Cordon and of the formats that it writes",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if asJSON {
				return printJSON(map[string]any{
					"version": version, "commit": commit(), "go": runtime.Version(), "platform": platform,
					"formats": map[string]int{"contract": contract.LatestFormat, "endorsement": trust.Version, "receipt": receipt.Version},
				})
			}
			fmt.Printf("cordon %s\ncommit   %s\ngo       %s\nplatform %s\nformats  contract %d, endorsement %d, receipt %d\n",
				version, cmp.Or(commit(), "unknown"), runtime.Version(), platform, contract.LatestFormat, trust.Version, receipt.Version)
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// commit is empty unless Cordon was built in a git checkout.
func commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}
