package agent

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// A direct is a disk used past the page cache, which may date from the template.
// It is written from its start, through buf.
type direct struct {
	fd   int
	buf  []byte // aligned to a block
	used int
}

func openDirect(device string, mode int, buf []byte) (*direct, error) {
	fd, err := unix.Open(device, mode|unix.O_DIRECT|unix.O_CLOEXEC, 0)
	return &direct{fd: fd, buf: buf}, wrap("open disk", device, err)
}

// head reads the first size bytes.
func (d *direct) head(size int) ([]byte, error) {
	n, err := unix.Pread(d.fd, d.buf[:size], 0)
	if err == nil && n < size {
		err = io.ErrUnexpectedEOF
	}
	return d.buf[:size], wrap("read", "disk", err)
}

func (d *direct) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(d.buf[d.used:], rest)
		d.used, rest = d.used+n, rest[n:]
		if d.used == len(d.buf) {
			if err := d.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// flush writes what is buffered, padded to a block. The host then has it.
func (d *direct) flush() error {
	padded := d.buf[:(d.used+wire.Block-1)&^(wire.Block-1)]
	clear(padded[d.used:])
	d.used = 0
	n, err := unix.Write(d.fd, padded)
	if err == nil && n < len(padded) {
		err = io.ErrShortWrite
	}
	return wrap("write", "the output disk", err)
}

// awaitJob polls the job disk until it is not blank. The template is saved here.
func awaitJob(device string, buf []byte) (*wire.Job, error) {
	const sector = 512
	d, err := openDirect(device, unix.O_RDONLY, buf)
	if err != nil {
		return nil, err
	}
	for {
		head, err := d.head(sector)
		if err != nil {
			return nil, err
		}
		if head[0] == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		size, err := wire.JobSize(head)
		if err != nil {
			return nil, err
		}
		whole, err := d.head(size)
		if err != nil {
			return nil, err
		}
		return wire.DecodeJob(whole)
	}
}
