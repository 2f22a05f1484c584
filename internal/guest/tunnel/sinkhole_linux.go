package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Sinkhole answers every lookup and every TCP connection over IPv4 inside the
// guest, and notes them. The command can tamper with it, so its notes are no evidence.
type Sinkhole struct {
	mu    sync.Mutex
	notes []string
}

const (
	maxNotes   = 1000
	firstBytes = 200
	patience   = 2 * time.Second // for a client that waits for the server to speak
)

// StartSinkhole must be called in the command's root, once.
func StartSinkhole() (*Sinkhole, error) {
	if err := ownEveryAddress(); err != nil {
		return nil, fmt.Errorf("routing every address to the guest itself: %w", err)
	}
	s := &Sinkhole{}
	return s, intercept(true, func(name string) { s.note("looked up " + name) }, s.serve)
}

// note adds a note and returns its index, or -1 if there is no room.
func (s *Sinkhole) note(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.notes) == maxNotes {
		return -1
	}
	s.notes = append(s.notes, text)
	return len(s.notes) - 1
}

func (s *Sinkhole) serve(client *net.TCPConn, name string, port uint16) {
	defer client.Close()
	i := s.note("connected to " + name + ":" + strconv.Itoa(int(port)))
	_ = client.SetDeadline(time.Now().Add(patience))
	first := make([]byte, firstBytes)
	if n, _ := client.Read(first); n > 0 && i >= 0 {
		s.mu.Lock()
		s.notes[i] += " and sent " + strconv.QuoteToASCII(string(first[:n]))
		s.mu.Unlock()
	}
	_, _ = io.WriteString(client, "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
	_ = client.CloseWrite()
	_, _ = io.Copy(io.Discard, client) // or closing would reset the connection
}

// Notes returns the notes, once the command has ended.
func (s *Sinkhole) Notes() []string {
	time.Sleep(100 * time.Millisecond) // for a connection that was made just before
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notes)
}

// ownEveryAddress does "ip route add local 0.0.0.0/0 dev lo".
func ownEveryAddress() error {
	const loopback = 1 // its interface index
	le := binary.LittleEndian
	request := le.AppendUint16(le.AppendUint16(make([]byte, 4), unix.RTM_NEWROUTE), unix.NLM_F_REQUEST|unix.NLM_F_CREATE|unix.NLM_F_ACK)
	request = append(request, make([]byte, 8)...) // sequence and port
	request = append(request, unix.AF_INET, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0)
	request = le.AppendUint32(le.AppendUint16(le.AppendUint16(request, 8), unix.RTA_OIF), loopback)
	le.PutUint32(request, uint32(len(request)))

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	reply := make([]byte, 256)
	_, sendErr := unix.Write(fd, request)
	_, _, err = unix.Recvfrom(fd, reply, unix.MSG_DONTWAIT) // the kernel answers within the write
	if code := int32(le.Uint32(reply[unix.NLMSG_HDRLEN:])); code != 0 {
		return unix.Errno(-code)
	}
	return errors.Join(sendErr, err)
}
