// Command observer is the services of BenchmarkLanesChannel. It prints its URL, and
// serves on loopback until its standard input ends.
//
// A request's time is the kernel's stamp on its packet, so it does not depend on when
// this process gets to run, which a service on another machine would not feel either.
package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/cordon/internal/turns"
)

// tick is how often the counter grows by a byte.
const tick = 400 * time.Microsecond

var (
	mu      sync.Mutex
	seen    = map[string]int64{} // of this trial
	counted = make(chan struct{}, 1)
)

func note(name string, n int64) {
	mu.Lock()
	defer mu.Unlock()
	seen[name] += n
}

func main() {
	http.HandleFunc("/counter", counter)
	http.HandleFunc("/race", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close") // or its cancellation could break the report, on the same connection
		note("races", 1)
	})
	http.HandleFunc("/report", func(_ http.ResponseWriter, r *http.Request) {
		note("second", arrival(r))
		for name, values := range r.URL.Query() {
			n, err := strconv.ParseInt(values[0], 10, 64)
			check(err)
			note(name, n)
		}
	})
	http.HandleFunc("/seen", func(w http.ResponseWriter, _ *http.Request) {
		<-counted
		mu.Lock()
		defer mu.Unlock()
		check(json.NewEncoder(w).Encode(seen))
		clear(seen)
	})
	http.HandleFunc("/small", func(http.ResponseWriter, *http.Request) {})
	block := make([]byte, 64<<10)
	http.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(block)
		}
	})

	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)) })
	}}
	l, err := config.Listen(context.Background(), "tcp", "127.0.0.1:0")
	check(err)
	fmt.Printf("http://%s\n", l.Addr())
	server := http.Server{ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }}
	go func() { check(server.Serve(listener{l})) }()
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)
}

// counter streams a byte for each tick since the request arrived, until that is cancelled.
func counter(w http.ResponseWriter, r *http.Request) {
	began, clock := arrival(r), turns.Exact()
	defer clock.Close()
	ticks := int64(0)
	for ; r.Context().Err() == nil; ticks++ {
		w.Write([]byte{1})
		w.(http.Flusher).Flush()
		clock.Before(time.Unix(0, began+(ticks+1)*int64(tick)))
	}
	note("first", began)
	note("ticks", ticks)
	counted <- struct{}{}
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	note("connections", 1)
	return &conn{TCPConn: c.(*net.TCPConn)}, nil
}

// A conn knows when the bytes that it last read arrived.
type conn struct {
	*net.TCPConn
	stamp atomic.Int64
}

type connKey struct{}

func arrival(r *http.Request) int64 { return r.Context().Value(connKey{}).(*conn).stamp.Load() }

func (c *conn) Read(p []byte) (n int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	control, size := make([]byte, 64), 0
	if err := raw.Read(func(fd uintptr) bool {
		n, size, _, _, err = syscall.Recvmsg(int(fd), p, control, 0)
		return err != syscall.EAGAIN
	}); err != nil {
		return 0, err
	}
	if n <= 0 {
		return 0, io.EOF
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	for _, m := range messages {
		c.stamp.Store(int64(binary.NativeEndian.Uint64(m.Data)*1e9 + binary.NativeEndian.Uint64(m.Data[8:])))
	}
	return n, err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
