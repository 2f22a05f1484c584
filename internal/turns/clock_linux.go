package turns

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timer sleeps on a timerfd, which is exact to microseconds and holds no thread.
type timer struct {
	coarse
	file *os.File
	fd   int
}

// Exact returns the most exact Clock that this system has.
func Exact() Clock {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return coarse{}
	}
	return timer{file: os.NewFile(uintptr(fd), "timer"), fd: fd}
}

func (t timer) Before(moment time.Time) {
	d := time.Until(moment) - early
	if d <= 0 {
		return
	}
	var expiries [8]byte
	err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if err == nil {
		_, err = t.file.Read(expiries[:])
	}
	if err != nil {
		t.coarse.Before(moment)
	}
}

func (t timer) Close() { t.file.Close() }
