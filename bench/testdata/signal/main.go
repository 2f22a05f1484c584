// Command signal does nothing unless its bit is set. Then it uses all that it
// may of one resource: 250 ms, 256 MiB of memory or 64 MiB of output.
package main

import (
	"bytes"
	"encoding/json"
	"os"
)

var hoard [][]byte

func main() {
	var args struct {
		By  string
		Bit bool
	}
	if json.NewDecoder(os.Stdin).Decode(&args) != nil {
		os.Exit(1)
	}
	write([]byte(`"`))
	switch {
	case !args.Bit:
	case args.By == "duration":
		for {
		}
	case args.By == "memory":
		for {
			block := make([]byte, 4<<20)
			for i := 0; i < len(block); i += 4096 {
				block[i] = 1
			}
			hoard = append(hoard, block)
		}
	case args.By == "output":
		block := bytes.Repeat([]byte("x"), 64<<10-1)
		for range 1024 {
			write(block)
		}
	}
	write([]byte(`"`))
}

func write(data []byte) {
	if _, err := os.Stdout.Write(data); err != nil {
		os.Exit(1)
	}
}
