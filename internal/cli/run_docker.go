package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/cordon/internal/fault"
)

// This file answers the habits of docker run that do not carry over.

const volumeHint = "Cordon mounts no folder of yours: use --in NAME=PATH to read one at /in/NAME, " +
	"--work DIR to change a copy at /work, or --out DIR to get what is written to /out"

// checkNoVolume refuses -v HOST:GUEST. There -v is --verbose, so the volume is
// args[first], where the command would start.
func checkNoVolume(cmd *cobra.Command, args []string, first int) error {
	if len(args) > first && cmd.ArgsLenAtDash() != first && cmd.Flags().Changed("verbose") && strings.Contains(args[first], ":") {
		return fault.Invalid("-v %s: -v is --verbose, and %s", args[first], volumeHint)
	}
	return nil
}

// explainDockerFlag adds to the error of one of Docker's flags what to do instead.
func explainDockerFlag(_ *cobra.Command, err error) error {
	var name string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name = unknown.GetSpecifiedName()
		if strings.Contains(unknown.GetSpecifiedShortnames(), ":") && strings.ContainsAny(name, "./~") { // -v./a:b
			name = "volume"
		}
	} else if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok && bad.GetFlag().Name == "verbose" && strings.Contains(bad.GetValue(), ":") {
		name = "volume"
	}
	switch name {
	case "volume", "mount":
		return fmt.Errorf("%w; %s", err, volumeHint)
	case "rm":
		return fmt.Errorf("%w; leave it out, since a VM never outlives its run, and a sandbox lasts until cordon sandbox rm", err)
	case "entrypoint":
		return fmt.Errorf("%w; a command after -- runs in place of the image's entry point", err)
	case "publish", "p":
		return fmt.Errorf("%w; the VM has no network adapter, and only a sandbox publishes ports: see cordon sandbox create", err)
	case "network", "net":
		return fmt.Errorf("%w; the VM has no network adapter, and reaches only what --allow-host names", err)
	}
	return err
}
