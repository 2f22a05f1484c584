package proxy

import (
	"net"

	"golang.org/x/net/http/httpguts"

	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/link"
)

const (
	tlsHandshake = 0x16
	maxMethod    = 64
)

// sniff reads enough of c to tell which scheme it speaks, and returns a
// connection that starts over. The scheme is "" if c said nothing. A wrong guess
// allows nothing: it only picks the parser, and the service that a denial suggests.
func sniff(c *link.Conn) (string, net.Conn) {
	var head []byte
	for buf := make([]byte, maxMethod); ; {
		n, err := c.Read(buf)
		head = append(head, buf[:n]...)
		scheme := schemeOf(head)
		if scheme == "" && err != nil && len(head) > 0 {
			scheme = policy.TCP
		}
		if scheme != "" || err != nil {
			return scheme, &rewound{c, head}
		}
	}
}

// schemeOf returns "" if head is too short to tell.
func schemeOf(head []byte) string {
	for i, b := range head {
		switch {
		case i == 0 && b == tlsHandshake:
			return policy.HTTPS
		case i > 0 && b == ' ':
			return policy.HTTP
		case i == maxMethod || b == '.' || !httpguts.IsTokenRune(rune(b)): // SSH-2.0 is no method
			return policy.TCP
		}
	}
	return ""
}

type rewound struct {
	*link.Conn
	head []byte
}

func (r *rewound) Read(p []byte) (int, error) {
	if len(r.head) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.head)
	r.head = r.head[n:]
	return n, nil
}
