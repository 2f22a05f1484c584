package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// This file is all that the agent knows of QEMU's microvm.

// findDisks returns the device of each disk, by the name that the host gave it.
func findDisks() map[string]string { return devicesBy("/sys/block/vd*/serial") }

// bareQueues leaves ordering, throttling and counting to the host, which does
// them anyway. A kernel that lacks a setting lacks its cost too.
func bareQueues() error {
	for setting, value := range map[string]string{"scheduler": "none", "wbt_lat_usec": "0", "iostats": "0"} {
		files, _ := filepath.Glob("/sys/block/vd*/queue/" + setting)
		for _, file := range files {
			_ = os.WriteFile(file, []byte(value), 0)
		}
	}
	return nil
}

// openStream opens the stream to the host, or returns nil if there is none.
func openStream() (io.ReadWriteCloser, error) {
	if ports, _ := filepath.Glob("/sys/bus/virtio/drivers/virtio_console/virtio*"); len(ports) == 0 {
		return nil, nil
	}
	// The driver learns of a port, and of its name, some time after it loads.
	for range 30_000 {
		if device, ok := devicesBy("/sys/class/virtio-ports/*/name")[wire.Port]; ok {
			return os.OpenFile(device, os.O_RDWR, 0)
		}
		time.Sleep(time.Millisecond)
	}
	return nil, fmt.Errorf("no serial port is named %q", wire.Port)
}

// awaitHost returns once the host is at the other end of the stream. Until
// then a read would report its end.
func awaitHost(stream io.ReadWriteCloser) error {
	raw, err := stream.(*os.File).SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		for port := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}; port[0].Revents&unix.POLLOUT == 0; {
			_, _ = unix.Poll(port, -1) // if interrupted, it goes round again
		}
	})
}

// devicesBy maps the content of each matching sysfs attribute to its device.
func devicesBy(pattern string) map[string]string {
	devices := map[string]string{}
	attributes, _ := filepath.Glob(pattern)
	for _, attribute := range attributes {
		if name, err := os.ReadFile(attribute); err == nil {
			devices[strings.TrimSpace(string(name))] = "/dev/" + filepath.Base(filepath.Dir(attribute))
		}
	}
	return devices
}
