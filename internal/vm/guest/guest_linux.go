package guest

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Run waits for a job.
func Run() error {
	for _, m := range [][2]string{{"devtmpfs", "/dev"}, {"sysfs", "/sys"}} {
		_ = os.Mkdir(m[1], 0o755)
		if err := unix.Mount(m[0], m[1], m[0], 0, ""); err != nil {
			return err
		}
	}
	modules, _ := filepath.Glob("/modules/*.ko")
	for _, name := range modules {
		b, _ := os.ReadFile(name)
		if err := unix.InitModule(b, ""); err != nil {
			return err
		}
	}
	if _, err := openStream(); err != nil {
		return err
	}
	fd, err := unix.Open(findDisks()["job"], unix.O_DIRECT, 0)
	if err != nil {
		return err
	}
	b, _ := unix.Mmap(-1, 0, 4096, 3, unix.MAP_ANON|unix.MAP_PRIVATE)
	for b[0] == 0 {
		_, _ = unix.Pread(fd, b[:512], 0)
		time.Sleep(time.Millisecond)
	}
	return unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
}
