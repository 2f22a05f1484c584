//go:build linux

// Command cordon-guest is the init process of a Cordon VM. It runs one job and
// turns the machine off.
package main

import (
	"fmt"
	"os"

	"example.com/cordon/internal/guest/agent"
)

func main() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "cordon-guest runs only as the init process of a VM: use cordon run")
		os.Exit(2)
	}
	// Run returns only if it cannot turn the machine off. The kernel then panics, which the host reports.
	fmt.Fprintln(os.Stderr, "cordon-guest:", agent.Run())
	os.Exit(1)
}
