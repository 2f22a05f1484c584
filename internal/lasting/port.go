package lasting

import (
	"strconv"
	"strings"

	"example.com/cordon/internal/fault"
)

// A Port is one of the guest's that is published on the host's loopback.
type Port struct {
	Guest uint16 `json:"guest"`
	Host  uint16 `json:"host"`
	// Fixed is set if no other port of the host will do when that one is taken.
	Fixed bool `json:"fixed,omitempty"`
}

// ParsePort reads [HOST_PORT:]PORT. A HOST_PORT of 0 is any.
func ParsePort(typed string) (Port, error) {
	host, guest, fixed := strings.Cut(strings.TrimPrefix(typed, "127.0.0.1:"), ":")
	if !fixed {
		guest = host
	}
	h, err1 := strconv.ParseUint(host, 10, 16)
	g, err2 := strconv.ParseUint(strings.TrimSuffix(guest, "/tcp"), 10, 16)
	if err1 != nil || err2 != nil || g == 0 {
		return Port{}, fault.Invalid("-p %s: write PORT or HOST_PORT:PORT, as in 8080:3000; a port is for TCP, and listens only on 127.0.0.1", typed)
	}
	return Port{Guest: uint16(g), Host: uint16(h), Fixed: fixed && h != 0}, nil
}
