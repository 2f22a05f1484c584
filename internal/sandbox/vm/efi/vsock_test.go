//go:build full && linux && amd64

package efi_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

var le = binary.LittleEndian

// A vsockDevice is the host's side of a guest's virtio-vsock, which QEMU hands
// over by the vhost-user protocol. So it needs nothing of the host's kernel.
type vsockDevice struct {
	t       *testing.T
	control *net.UnixConn
	ram     []byte
	running sync.WaitGroup
	joined  chan struct{} // closed once the agent has taken the host's connection

	mu    sync.Mutex
	base  uint64 // of ram, in QEMU's address space
	rings [2]ring

	// What became of the connections that the agent must not serve. Read them after running.Wait.
	strangerDropped, secondRefused bool
}

// A ring is a split virtqueue, as offsets in ram.
type ring struct {
	size, descriptors, used, available uint64
	next                               uint16
	interrupt                          *os.File
	enabled                            bool
}

const toGuest, fromGuest = 0, 1

func addVsock(t *testing.T, qemu *exec.Cmd, ramPath string) *vsockDevice {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	ram, err := os.Create(ramPath)
	check(err)
	defer ram.Close()
	check(ram.Truncate(memory))
	d := &vsockDevice{t: t, joined: make(chan struct{})}
	d.ram, err = unix.Mmap(int(ram.Fd()), 0, memory, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(err)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	defer ours.Close()
	control, err := net.FileConn(ours)
	check(err)
	d.control, qemu.ExtraFiles = control.(*net.UnixConn), []*os.File{theirs}
	qemu.Args = append(qemu.Args, "-chardev", "socket,id=vsock,fd=3", "-device", "vhost-user-vsock-pci,chardev=vsock")
	t.Cleanup(func() {
		d.running.Wait()
		theirs.Close()
		check(unix.Munmap(d.ram))
	})
	return d
}

// start joins stream to the agent, until off ends.
func (d *vsockDevice) start(off context.Context, stream net.Conn) {
	context.AfterFunc(off, func() {
		d.control.Close()
		stream.Close()
	})
	d.running.Go(d.answerQEMU)
	d.running.Go(func() { d.relay(off, stream) })
}

// From the vhost-user specification.
const (
	getFeatures, getProtocolFeatures, getConfig          = 1, 15, 24
	setMemory, setSize, setAddresses, stopRing           = 5, 8, 9, 11
	setInterrupt, enableRing                             = 13, 18
	virtio1, hasProtocolFeatures, hasConfig, replyHeader = 1 << 32, 1 << 30, 1 << 9, 5
)

func (d *vsockDevice) answerQEMU() {
	for {
		header, rights := make([]byte, 12), make([]byte, unix.CmsgSpace(8*4))
		n, rightsSize, _, _, err := d.control.ReadMsgUnix(header, rights)
		if err != nil || n < len(header) {
			return
		}
		body := make([]byte, le.Uint32(header[8:]))
		if _, err := io.ReadFull(d.control, body); err != nil {
			return
		}
		var file *os.File
		if messages, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(messages) > 0 {
			fds, _ := unix.ParseUnixRights(&messages[0])
			for _, fd := range fds {
				file = os.NewFile(uintptr(fd), "QEMU's") // it is closed when it is collected
			}
		}
		if reply := d.obey(le.Uint32(header), body, file); reply != nil {
			_, _ = d.control.Write(append(le.AppendUint32(le.AppendUint32(header[:4], replyHeader), uint32(len(reply))), reply...))
		}
	}
}

func (d *vsockDevice) obey(request uint32, body []byte, file *os.File) (reply []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch request {
	case getFeatures:
		return le.AppendUint64(nil, virtio1|hasProtocolFeatures)
	case getProtocolFeatures:
		return le.AppendUint64(nil, hasConfig)
	case getConfig:
		return le.AppendUint64(body[:12], guestCID)
	case setMemory: // the first region's address in QEMU, less its address in the guest
		d.base = le.Uint64(body[24:]) - le.Uint64(body[8:])
	case setSize:
		d.rings[body[0]].size = uint64(le.Uint32(body[4:]))
	case setAddresses:
		r := &d.rings[body[0]]
		r.descriptors, r.used, r.available = le.Uint64(body[8:])-d.base, le.Uint64(body[16:])-d.base, le.Uint64(body[24:])-d.base
	case setInterrupt:
		d.rings[body[0]].interrupt = file
		_, _ = file.Write(le.AppendUint64(nil, 1)) // in case the last went to the old one
	case enableRing:
		d.rings[body[0]].enabled = body[4] != 0
	case stopRing:
		d.rings[body[0]].enabled = false
		return le.AppendUint32(body[:4], uint32(d.rings[body[0]].next))
	}
	return nil
}

// exchange hands use each part of the ring's next buffer, if the guest has offered one.
func (d *vsockDevice) exchange(which int, use func(part []byte) (written int)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := &d.rings[which]
	index := func(at uint64) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&d.ram[at])) } // in its high half
	if !r.enabled || r.available == 0 || uint16(index(r.available).Load()>>16) == r.next {
		return false
	}
	slot := uint64(r.next) % r.size
	head, written := le.Uint16(d.ram[r.available+4+2*slot:]), 0
	for at, more := head, true; more; {
		descriptor := d.ram[r.descriptors+16*uint64(at):]
		written += use(d.ram[le.Uint64(descriptor):][:le.Uint32(descriptor[8:])])
		at, more = le.Uint16(descriptor[14:]), descriptor[12]&1 != 0
	}
	le.PutUint64(d.ram[r.used+4+8*slot:], uint64(written)<<32|uint64(head))
	r.next++
	index(r.used).Store(uint32(r.next) << 16)
	_, _ = r.interrupt.Write(le.AppendUint64(nil, 1))
	return true
}

// A packet is the header of one, from the virtio specification.
type packet struct {
	FromCID, ToCID          uint64
	FromPort, ToPort, Size  uint32
	Kind, Op                uint16
	Flags, Buffer, Consumed uint32
}

const (
	opRequest, opResponse, opReset, opShutdown, opData, opCredit = 1, 2, 3, 4, 5, 6

	hostCID, guestCID, strangerCID     = 2, 3, 7
	strangerPort, hostPort, secondPort = 1001, 1002, 1003
	maxData, window                    = 2048, 256 << 10
)

// relay connects as another machine until the agent listens, then as the host,
// whose stream it carries, and then as the host again.
func (d *vsockDevice) relay(off context.Context, stream net.Conn) {
	var queue [][]byte
	var sent, consumed, limit uint32
	send := func(port uint32, op uint16, data []byte) {
		p := packet{hostCID, guestCID, port, wire.VsockPort, uint32(len(data)), 1, op, 0, window, consumed}
		if port == strangerPort {
			p.FromCID = strangerCID
		}
		header, _ := binary.Append(nil, le, p)
		queue = append(queue, append(header, data...))
	}
	receive := func(p packet, data []byte) {
		switch {
		case p.ToPort == strangerPort && p.Op == opShutdown && !d.strangerDropped:
			d.strangerDropped = true
			send(hostPort, opRequest, nil)
		case p.ToPort == secondPort:
			d.secondRefused = p.Op == opReset
		case p.ToPort == hostPort:
			if p.Op == opResponse {
				close(d.joined)
			}
			if limit = p.Consumed + p.Buffer; p.Op != opData {
				return
			}
			if consumed == 0 {
				send(secondPort, opRequest, nil)
			}
			_, _ = stream.Write(data)
			consumed += p.Size
			send(hostPort, opCredit, nil)
		}
	}
	chunks := make(chan []byte)
	go readChunks(off, stream, chunks)
	for asked := (time.Time{}); off.Err() == nil; {
		if !d.strangerDropped && len(queue) == 0 && time.Since(asked) > 100*time.Millisecond {
			asked = time.Now()
			send(strangerPort, opRequest, nil)
		}
		var in []byte
		received := d.exchange(fromGuest, func(part []byte) int {
			in = append(in, part...)
			return 0
		})
		if p := (packet{}); received {
			n, err := binary.Decode(in, le, &p)
			if err != nil {
				d.t.Error(err)
			}
			receive(p, in[n:])
		}
		if len(queue) == 0 && sent+maxData <= limit {
			select {
			case data := <-chunks:
				if sent += uint32(len(data)); data == nil {
					send(hostPort, opReset, nil)
				} else {
					send(hostPort, opData, data)
				}
			default:
			}
		}
		if len(queue) > 0 && d.exchange(toGuest, func(part []byte) int {
			n := copy(part, queue[0])
			queue[0] = queue[0][n:]
			return n
		}) {
			queue = queue[1:]
		} else if !received {
			time.Sleep(time.Millisecond)
		}
	}
}

// readChunks sends what it reads, and then nil.
func readChunks(off context.Context, stream io.Reader, chunks chan<- []byte) {
	for data := []byte{}; data != nil; {
		data = make([]byte, maxData)
		if n, err := stream.Read(data); err == nil {
			data = data[:n]
		} else {
			data = nil
		}
		select {
		case chunks <- data:
		case <-off.Done():
			return
		}
	}
}
