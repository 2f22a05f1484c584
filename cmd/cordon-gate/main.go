// Command cordon-gate examines a run's output inside a second, sealed VM. It
// reads /in and writes /out; the host decides what is released.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"example.com/cordon/internal/guest/convert"
	"example.com/cordon/internal/guest/screen"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cordon-gate:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 1 {
		switch args[0] {
		case "screen":
			debug.SetGCPercent(800)
			debug.SetMemoryLimit(320 << 20) // of the VM's 512 MiB
			return screen.Main("/in", "/out")
		case "quarantine":
			return convert.Main("/in", "/out")
		}
	}
	return errors.New("usage: cordon-gate screen|quarantine")
}
