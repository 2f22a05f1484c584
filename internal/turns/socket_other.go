//go:build !unix

package turns

import (
	"errors"
	"net"
)

type socket struct{ *net.TCPConn }

var errUnsupported = errors.New("this system cannot keep a connection to a timetable: use --timing padded")

func socketOf(net.Conn) (socket, error)  { return socket{}, errUnsupported }
func (socket) read([]byte) (int, error)  { return 0, errUnsupported }
func (socket) write([]byte) (int, error) { return 0, errUnsupported }
