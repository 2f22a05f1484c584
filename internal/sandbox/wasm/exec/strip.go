package exec

import (
	"bytes"
	"debug/elf"
	"errors"
	"slices"
)

// strip removes the address map and the symbols from native code. They serve backtraces
// and profilers, which Cordon never shows, and are over a third of what each start
// must hash and copy. Wasmtime works without them, but its C API always emits them.
func strip(native []byte) (_ []byte, err error) {
	for _, name := range []string{".wasmtime.addrmap", ".symtab", ".strtab"} {
		if native, err = emptySection(native, name); err != nil {
			break
		}
	}
	return native, err
}

func emptySection(native []byte, name string) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(native))
	if err != nil {
		return nil, err
	}
	if file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return nil, errors.New("the native code is not 64-bit little-endian ELF")
	}
	unwanted := file.Section(name)
	if unwanted == nil {
		return native, nil
	}
	// Fields of the file's header, and of each entry in its table of sections.
	const tableField, entrySize, offsetField, sizeField = 40, 64, 24, 32
	const largestPage = 64 << 10 // what follows the cut stays aligned
	cut := unwanted.Size / largestPage * largestPage
	table := le.Uint64(native[tableField:])
	for i, section := range file.Sections {
		entry := native[table+uint64(i)*entrySize:]
		if section == unwanted {
			le.PutUint64(entry[sizeField:], 0)
		} else if section.Offset > unwanted.Offset {
			le.PutUint64(entry[offsetField:], section.Offset-cut)
		}
	}
	if table > unwanted.Offset {
		le.PutUint64(native[tableField:], table-cut)
	}
	return slices.Delete(native, int(unwanted.Offset), int(unwanted.Offset+cut)), nil
}
