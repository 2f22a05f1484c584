package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/link"
)

// Start carries the guest's connections to the host for as long as the agent
// lives. The config is the run's CA certificate, as PEM. It must be called in
// the command's root, and returns what to add to the command's environment.
func Start(config []byte, host *link.Link) ([]string, error) {
	env, err := trust("", config)
	if err != nil {
		return nil, fmt.Errorf("installing the run's CA: %w", err)
	}
	return env, intercept(false, func(string) {}, func(client *net.TCPConn, name string, port uint16) {
		c, err := host.Dial(name, port)
		if err != nil {
			reset(client)
			return
		}
		c.Splice(client)
	})
}

// intercept becomes the guest's resolver, and the server of every name on every
// TCP port. It calls asked the first time that a name is looked up, and serve in
// a goroutine for each connection, which serve must close. It must be called in
// the command's root, once. With bare, it also serves addresses that have no name.
func intercept(bare bool, asked func(name string), serve func(client *net.TCPConn, name string, port uint16)) error {
	// A server of the guest's may then bind port 53 of every address.
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	}}
	config.SetMultipathTCP(false) // the kernel steers only to plain TCP
	dns, err := config.ListenPacket(context.Background(), "udp4", netip.AddrPortFrom(resolver, 53).String())
	if err != nil {
		return err
	}
	// Its own port is one that no server wants.
	listener, err := config.Listen(context.Background(), "tcp4", netip.AddrPortFrom(resolver, 1).String())
	if err != nil {
		return err
	}
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return err
	}
	if err := control(raw, func(fd int) error { return steer(fd, bare) }); err != nil {
		return fmt.Errorf("a network needs Linux 5.9 or later in the guest, with CONFIG_BPF_SYSCALL: %w", err)
	}
	book := &names{asked: asked}
	go book.serve(dns)
	go accept(listener, book, bare, serve)

	const conf = "/etc/resolv.conf" // in many images, a link to nowhere
	if err := os.Remove(conf); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(conf, []byte("nameserver "+resolver.String()+"\noptions timeout:30\n"), 0o644)
}

func accept(listener net.Listener, book *names, bare bool, serve func(*net.TCPConn, string, uint16)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		client := conn.(*net.TCPConn)
		to := client.LocalAddr().(*net.TCPAddr).AddrPort()
		if name, ok := book.name(to.Addr().Unmap()); ok {
			go serve(client, name, to.Port())
		} else if bare {
			go serve(client, to.Addr().Unmap().String(), to.Port())
		} else {
			reset(client)
		}
	}
}

func reset(client *net.TCPConn) {
	_ = client.SetLinger(0)
	_ = client.Close()
}

func control(raw syscall.RawConn, f func(fd int) error) (err error) {
	if err := raw.Control(func(fd uintptr) { err = f(int(fd)) }); err != nil {
		return err
	}
	return err
}
