// Command cordon-wasm is the executor: the confined child in which cordon
// compiles and runs WebAssembly. It is not meant to be run by hand.
//
// The runtime would otherwise keep the cgroup's files open:
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"example.com/cordon/internal/sandbox/wasm/exec"
)

func main() {
	data, err := strconv.ParseUint(strings.Join(os.Args[1:], " "), 10, 63)
	if err != nil {
		fmt.Fprintln(os.Stderr, "cordon-wasm is started by cordon: keep the two in one folder, and run cordon")
		os.Exit(2)
	}
	if err := exec.Serve(os.Stdin, os.Stdout, data); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
