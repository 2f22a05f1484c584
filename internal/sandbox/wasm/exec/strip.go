package exec

import (
	"bytes"
	"debug/elf"
	"errors"
	"slices"
)

// strip removes the address map from native code. The map gives backtraces
// their offsets, which Cordon never shows, and is a third of what each start
// must hash and copy. Wasmtime works without one, but its C API always emits it.
func strip(native []byte) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(native))
	if err != nil {
		return nil, err
	}
	if file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return nil, errors.New("the native code is not 64-bit little-endian ELF")
	}
	addresses := file.Section(".wasmtime.addrmap")
	if addresses == nil {
		return native, nil
	}
	// Fields of the file's header, and of each entry in its table of sections.
	const tableField, entrySize, offsetField, sizeField = 40, 64, 24, 32
	const largestPage = 64 << 10 // what follows the cut stays aligned
	cut := addresses.Size / largestPage * largestPage
	table := le.Uint64(native[tableField:])
	for i, section := range file.Sections {
		entry := native[table+uint64(i)*entrySize:]
		if section == addresses {
			le.PutUint64(entry[sizeField:], 0)
		} else if section.Offset > addresses.Offset {
			le.PutUint64(entry[offsetField:], section.Offset-cut)
		}
	}
	if table > addresses.Offset {
		le.PutUint64(native[tableField:], table-cut)
	}
	return slices.Delete(native, int(addresses.Offset), int(addresses.Offset+cut)), nil
}
