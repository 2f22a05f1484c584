package tunnel

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An instruction is a struct bpf_insn, on a little-endian machine.
type instruction struct {
	op, registers uint8 // the source, then the destination, a hex digit each
	offset        int16
	value         int32
}

// program is an sk_lookup program that gives each TCP connection to
// 127.128.0.0/9 to the one socket in a map; or, with bare, each to any IPv4
// address outside 127.0.0.0/9.
func program(sockets int, bare bool) []instruction {
	const (
		load, store, loadMap      = 0x61, 0x62, 0x18
		set, move, add, and       = 0xb7, 0xbf, 0x07, 0x57
		skipIf, skipUnless        = 0x15, 0x55
		call, exit                = 0x85, 0x95
		protocol, localIP4        = 12, 40 // in struct bpf_sk_lookup
		lookup, release, assign   = 1, 86, 124
		mask, network, goOnAsSaid = 0x80ff, 0x807f, 1
	)
	wanted := instruction{skipUnless, 0x02, 16, network}
	if bare {
		wanted = instruction{skipIf, 0x02, 16, network &^ 0x8000}
	}
	return []instruction{
		{move, 0x16, 0, 0}, // r6 is the connection
		{load, 0x62, localIP4, 0},
		{and, 0x02, 0, mask},
		wanted,
		{load, 0x62, protocol, 0},
		{skipUnless, 0x02, 14, unix.IPPROTO_TCP},

		{store, 0x0a, -4, 0}, // r7 = lookup(sockets, &0)
		{loadMap, 0x11, 0, int32(sockets)}, {},
		{move, 0xa2, 0, 0},
		{add, 0x02, 0, -4},
		{call, 0, 0, lookup},
		{skipIf, 0x00, 7, 0},
		{move, 0x07, 0, 0},

		{move, 0x61, 0, 0}, // assign(r6, r7, 0)
		{move, 0x72, 0, 0},
		{set, 0x03, 0, 0},
		{call, 0, 0, assign},
		{move, 0x71, 0, 0},
		{call, 0, 0, release},

		{set, 0x00, 0, goOnAsSaid},
		{exit, 0, 0, 0},
	}
}

// steer has the kernel give the listener every TCP connection to a name's
// address. Binding would take a socket for each port, and would keep the
// guest's own servers from binding those ports on all addresses.
//
// The map and the attachment stay open, and so in force, until the agent ends.
func steer(listener int, bare bool) error {
	sockets, err := bpf(unix.BPF_MAP_CREATE, &struct{ kind, keySize, valueSize, entries uint32 }{unix.BPF_MAP_TYPE_SOCKMAP, 4, 8, 1})
	if err != nil {
		return err
	}
	if _, err := bpf(unix.BPF_MAP_UPDATE_ELEM, &struct {
		sockets uint64
		key     *uint32
		value   *uint64
	}{uint64(sockets), new(uint32), new(uint64(listener))}); err != nil {
		return err
	}
	code := program(sockets, bare)
	loaded, err := bpf(unix.BPF_PROG_LOAD, &struct {
		kind, count uint32
		code        *instruction
		license     *byte
		_           [44]byte
		attachment  uint32
	}{kind: unix.BPF_PROG_TYPE_SK_LOOKUP, count: uint32(len(code)), code: &code[0], license: new(byte), attachment: unix.BPF_SK_LOOKUP})
	if err != nil {
		return err
	}
	defer unix.Close(loaded)
	namespace, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	_, err = bpf(unix.BPF_LINK_CREATE, &struct{ program, target, attachment uint32 }{uint32(loaded), uint32(namespace.Fd()), unix.BPF_SK_LOOKUP})
	return err
}

// bpf calls bpf(2) with the start of a union bpf_attr, whose pointers are 64 bits.
func bpf[T any](command uintptr, attr *T) (int, error) {
	for {
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch errno {
		case 0:
			return int(fd), nil
		case unix.EAGAIN: // a signal reached the verifier
		default:
			return 0, os.NewSyscallError("bpf", errno)
		}
	}
}
