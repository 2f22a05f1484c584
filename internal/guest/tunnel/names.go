package tunnel

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// maxNames is how many names get an address. None is ever given to another
// name, since a program may remember it.
const maxNames = 1 << 16

// resolver is where DNS is answered. The addresses after it go to names.
var resolver = netip.AddrFrom4([4]byte{127, 128, 0, 1})

// names gives each name an address. It answers for names that the host will
// deny too, so that the denial has a port and reaches the caller.
type names struct {
	asked func(name string)

	mu        sync.Mutex
	addresses map[string]netip.Addr
	byAddress map[netip.Addr]string
	last      netip.Addr
}

func (n *names) address(name string) (netip.Addr, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.addresses == nil {
		n.addresses, n.byAddress, n.last = map[string]netip.Addr{}, map[netip.Addr]string{}, resolver
	}
	addr, ok := n.addresses[name]
	if ok || len(n.addresses) == maxNames {
		return addr, ok
	}
	n.last = n.last.Next()
	n.addresses[name], n.byAddress[n.last] = n.last, name
	n.asked(name)
	return n.last, true
}

func (n *names) name(addr netip.Addr) (string, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name, ok := n.byAddress[addr]
	return name, ok
}

func (n *names) serve(conn net.PacketConn) {
	query := make([]byte, 1500)
	for {
		size, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if reply, err := n.answer(query[:size]); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

// answer gives an A record to whoever asks for one, and no record of any other type.
func (n *names) answer(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	if header.Response {
		return nil, errors.New("not a query")
	}
	q, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}
	var addr netip.Addr
	switch name := strings.ToLower(strings.TrimSuffix(q.Name.String(), ".")); {
	case header.OpCode != 0 || q.Class != dnsmessage.ClassINET:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case name != "":
		var ok bool
		if addr, ok = n.address(name); !ok {
			reply.RCode = dnsmessage.RCodeServerFailure
		}
	}
	b := dnsmessage.NewBuilder(nil, reply)
	b.EnableCompression() // or a long name, twice, would not fit in 512 bytes
	err = errors.Join(b.StartQuestions(), b.Question(q), b.StartAnswers())
	if err == nil && addr.IsValid() && q.Type == dnsmessage.TypeA {
		err = b.AResource(dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600}, dnsmessage.AResource{A: addr.As4()})
	}
	if err != nil {
		return nil, err
	}
	return b.Finish()
}
