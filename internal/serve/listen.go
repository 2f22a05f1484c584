package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
)

// A Listener is an address that is safe to send a token to. Only Listen makes one.
type Listener struct {
	net.Listener
	URL         string
	certificate *x509.Certificate
	connections connections
}

// Listen opens HOST:PORT or unix:PATH. Any address but those and loopback needs a certificate and its key, in PEM files.
func Listen(address, certFile, keyFile string) (l *Listener, err error) {
	l = &Listener{connections: connections{most: int(min(2048, host.Descriptors()/4)), quietSince: map[net.Conn]time.Time{}}}
	path, isUnix := strings.CutPrefix(address, "unix:")
	var pair tls.Certificate
	switch {
	case (certFile == "") != (keyFile == ""):
		return nil, fault.Invalid("--tls-cert and --tls-key go together")
	case isUnix && certFile != "":
		return nil, fault.Invalid("a Unix socket takes no --tls-cert")
	case isUnix:
		l.URL = address
		if l.Listener, err = listenUnix(path); err != nil {
			return nil, fault.Invalid("--listen %s: %w", address, err)
		}
		return l, nil
	case certFile != "":
		if pair, err = tls.LoadX509KeyPair(certFile, keyFile); err != nil {
			return nil, fault.Invalid("--tls-cert %s and --tls-key %s: %w", certFile, keyFile, err)
		}
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fault.Invalid("--listen %s: write HOST:PORT or unix:PATH (%w)", address, err)
	}
	if certFile == "" && !resolved.IP.IsLoopback() {
		return nil, fault.Invalid("--listen %s: other machines could reach that address, so it needs --tls-cert and --tls-key; 127.0.0.1:%d does not", address, resolved.Port)
	}
	if l.Listener, err = net.ListenTCP("tcp", resolved); err != nil {
		return nil, fault.Invalid("%w; choose another address with --listen", err)
	}
	if l.URL = "http://" + l.Addr().String(); certFile != "" {
		l.URL, l.certificate = "https://"+l.Addr().String(), pair.Leaf
		// HTTP/1.1 alone, so that a connection carries one request and the limit on connections bounds both.
		l.Listener = tls.NewListener(l.Listener, &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}})
	}
	return l, nil
}

// listenUnix makes a socket that only this user can open. It replaces one that a killed server left.
func listenUnix(path string) (net.Listener, error) {
	const longest = 103 // on every system
	if path == "" || path[0] == '@' || len(path) > longest {
		return nil, errors.New("a socket's path must have 1 to 103 bytes, and not start with @")
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, errors.New("that file exists, and is not a socket")
		}
		conn, err := net.DialTimeout("unix", path, time.Second)
		if err == nil {
			conn.Close()
			return nil, errors.New("another server is listening there")
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = os.Remove(path)
		}
		if err != nil {
			return nil, err
		}
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil { // whoever was quicker still needs the token
		l.Close()
		return nil, err
	}
	return l, nil
}

// connections bounds those that are open. At the limit, a new one takes the
// place of the one that has had no request for longest, so silent clients keep no one out.
type connections struct {
	most       int
	mu         sync.Mutex
	open       int
	quietSince map[net.Conn]time.Time
}

// track holds up the accepting of connections while there is no room.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	for state == http.StateNew && !c.makeRoom() {
		time.Sleep(time.Millisecond)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch delete(c.quietSince, conn); state {
	case http.StateNew, http.StateIdle:
		c.quietSince[conn] = time.Now()
	case http.StateClosed, http.StateHijacked:
		c.open--
	}
}

// makeRoom counts one more connection if there is room, and otherwise starts to make some.
func (c *connections) makeRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open < c.most {
		c.open++
		return true
	}
	var quietest net.Conn
	since := time.Now().Add(-time.Second) // a younger one's request may be on its way
	for conn, t := range c.quietSince {
		if t.Before(since) {
			quietest, since = conn, t
		}
	}
	if quietest != nil {
		delete(c.quietSince, quietest)
		go quietest.Close() // which under TLS writes, and so may wait
	}
	return false
}
