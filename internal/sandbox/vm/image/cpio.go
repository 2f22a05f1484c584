package image

import (
	"bufio"
	"fmt"
	"io"
)

// writeInitramfs writes the agent and the modules as a "newc" cpio archive.
func writeInitramfs(w io.Writer, agent []byte, modules []module) error {
	const dir, file, device = 0o040000, 0o100000, 0o020000
	out := bufio.NewWriter(w) // it keeps the first error for Flush
	inode := 0
	add := func(name string, mode, major, minor int, data []byte) {
		inode++
		header := "070701"
		for _, field := range []int{inode, mode, 0, 0, 1, 0, len(data), 0, 0, major, minor, len(name) + 1, 0} {
			header += fmt.Sprintf("%08x", field)
		}
		for _, part := range [][]byte{[]byte(header + name + "\x00"), data} {
			_, _ = out.Write(part)
			_, _ = out.Write(make([]byte, -len(part)&3))
		}
	}
	add("dev", dir|0o755, 0, 0, nil)
	add("dev/console", device|0o600, 5, 1, nil)
	add("init", file|0o755, 0, 0, agent)
	add("modules", dir|0o755, 0, 0, nil)
	for i, m := range modules {
		add(fmt.Sprintf("modules/%02d-%s.ko", i, m.Name), file|0o644, 0, 0, m.Code)
	}
	add("TRAILER!!!", 0, 0, 0, nil)
	return out.Flush()
}
