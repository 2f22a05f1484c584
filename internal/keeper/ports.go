package keeper

import (
	"fmt"
	"net"

	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// listenOnPorts takes the host's ports before the VM starts, and puts them in the status.
func (k *keeper) listenOnPorts() (listeners []*net.TCPListener, _ error) {
	if k.Visit {
		return nil, nil
	}
	for _, port := range k.record.Ports {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port.Host)}
		l, err := net.ListenTCP("tcp4", address)
		if err != nil && !port.Fixed {
			address.Port = 0
			l, err = net.ListenTCP("tcp4", address)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot publish port %d: %w", port.Guest, err)
		}
		port.Host = uint16(l.Addr().(*net.TCPAddr).Port)
		listeners, k.doors, k.status.Ports = append(listeners, l), append(k.doors, l), append(k.status.Ports, port)
	}
	return listeners, nil
}

// forwarded has room for the connections to published ports. Anyone on this
// machine can make those, so the other calls are kept for the sandbox's owner.
var forwarded = make(chan struct{}, link.MaxCalls/2)

// publish carries each connection to a port of the guest.
func (k *keeper) publish(l *net.TCPListener, port uint16) {
	accept(l.AcceptTCP, func(conn *net.TCPConn) {
		defer conn.Close()
		select {
		case forwarded <- struct{}{}:
			defer func() { <-forwarded }()
		default:
			return
		}
		defer k.idle.use()()
		if guest, err := k.live.Guest.Dial(string(wire.Forward), port); err == nil {
			guest.Splice(conn)
		}
	})
}
