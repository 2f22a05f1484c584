//go:build linux

// Command garble, as root in a test's guest, takes the stream from the agent
// and writes garbage to it for ever.
package main

import (
	"bytes"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func main() {
	agent, err := unix.PidfdOpen(1, 0)
	if err != nil {
		log.Fatal(err)
	}
	for n := range 32 {
		if name, _ := os.Readlink("/proc/1/fd/" + strconv.Itoa(n)); !strings.Contains(name, "vport") {
			continue
		}
		stream, err := unix.PidfdGetfd(agent, n, 0)
		if err != nil {
			log.Fatal(err)
		}
		for {
			unix.Write(stream, bytes.Repeat([]byte("garbage"), 100))
		}
	}
	log.Fatal("the agent has no stream")
}
