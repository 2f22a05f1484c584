package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
)

const (
	arch      = runtime.GOARCH
	elfMagic  = "\x7fELF"
	efiMagic  = "MZ"
	maxKernel = 512 << 20
	maxSetup  = 128 << 10 // a bzImage names its release within this
)

// isBzImage reports whether kernel has the setup header of the x86 boot protocol.
func isBzImage(kernel []byte) bool {
	return len(kernel) >= 0x250 && string(kernel[0x202:0x206]) == "HdrS"
}

// release returns what uname -r would print under a bzImage, or "".
func release(kernel []byte) string {
	if !isBzImage(kernel) {
		return ""
	}
	at := 0x200 + int(binary.LittleEndian.Uint16(kernel[0x20e:]))
	version, _, _ := bytes.Cut(kernel[min(at, len(kernel)):min(at+128, len(kernel))], []byte(" "))
	return string(version)
}

// unpackKernel returns the ELF kernel in a bzImage, which starts sooner because
// the guest need not decompress it. A kernel with no PVH entry point, or in
// another form, is returned as it is.
func unpackKernel(kernel []byte) []byte {
	elf, err := payload(kernel)
	// The note's sizes and type (XEN_ELFNOTE_PHYS32_ENTRY) come right before its name.
	if err != nil || !bytes.HasPrefix(elf, []byte(elfMagic)) || !bytes.Contains(elf, []byte("\x12\x00\x00\x00Xen\x00")) {
		return kernel
	}
	return elf
}

func payload(kernel []byte) ([]byte, error) {
	if !isBzImage(kernel) {
		return nil, errors.New("not a bzImage")
	}
	le := binary.LittleEndian
	start := (int64(kernel[0x1f1])+1)*512 + int64(le.Uint32(kernel[0x248:]))
	end := start + int64(le.Uint32(kernel[0x24c:]))
	if end > int64(len(kernel)) || end-start < 4 {
		return nil, errors.New("the payload is cut short")
	}
	r, err := decompress(bytes.NewReader(kernel[start:end]))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var elf bytes.Buffer
	_, err = io.CopyN(&elf, r, min(int64(le.Uint32(kernel[end-4:])), maxKernel)) // the payload ends with its full size
	return elf.Bytes(), err
}
