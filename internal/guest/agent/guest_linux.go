package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/guest/tunnel"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// An agent is a booted machine with its job.
type agent struct {
	job      *wire.Job
	disks    map[string]string // devices, by name
	hidden   string            // a path to the initramfs, once the root is entered
	buf      []byte            // aligned, for direct I/O
	host     *link.Link        // if the job has a stream
	work     *workingCopy      // if the job has one
	saver    *saver            // if the root is to be saved
	sinkhole *tunnel.Sinkhole  // at tier 3
	refusal  error             // why the job must not run
}

// Run boots, waits for the job, does it and turns the machine off. It returns
// only if the machine stays on.
func Run() error {
	channel, hasFirmware := os.LookupEnv(wire.Firmware)
	a, err := newAgent()
	switch {
	case err != nil:
	case hasFirmware:
		err = a.runUnderFirmware(channel == wire.WithStream)
	default:
		err = a.runInMicrovm()
	}
	if err != nil {
		// If init exits, the kernel panics, which would bury this line, and firmware would start the agent again.
		fmt.Fprintln(os.Stderr, "cordon-guest:", err)
		_ = os.WriteFile("/dev/kmsg", fmt.Appendf(nil, "<2>cordon-guest: %.900v\n", err), 0) // a microvm's console shows only the kernel's log
	}
	return unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
}

func newAgent() (*agent, error) {
	if err := boot(); err != nil {
		return nil, err
	}
	buf, err := unix.Mmap(-1, 0, wire.MaxJob, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return &agent{buf: buf}, err
}

func (a *agent) runInMicrovm() error {
	stream, err := openStream()
	if err != nil {
		return err
	}
	a.disks = findDisks()
	outDisk, err := openDirect(a.disks[wire.OutDisk], unix.O_WRONLY, a.buf)
	if err != nil {
		return err
	}
	wipeFreed()
	// The boot is over, and a machine restored from this one has no console.
	if _, err := unix.Klogctl(unix.SYSLOG_ACTION_CONSOLE_OFF, nil); err != nil {
		return wrap("silence", "the console", err)
	}
	if a.job, err = awaitJob(a.disks[wire.JobDisk], a.buf); err != nil {
		return err
	}
	switch {
	case !a.job.Stream:
		return a.serveDisk(outDisk)
	case stream == nil:
		return errors.New("the job needs a stream, and the machine has none")
	}
	if err := awaitHost(stream); err != nil {
		return err
	}
	return a.serveStream(stream, outDisk)
}

// serveStream does the job with the host listening.
func (a *agent) serveStream(stream io.ReadWriteCloser, outDisk *direct) error {
	a.host = link.Guest(stream)
	orders := listen(a.host.Messages)
	select {
	case a.job.Time = <-orders.clock:
	case <-orders.gone:
		return errors.New("the host left before the job began")
	}
	host := &sender{w: a.host.Messages}
	files := host.stdio(a.job, a.host)
	status := a.do(files, orders)
	if a.job.HasFiles() && status.Failure == "" {
		if err := a.finish(frame.NewWriter(outDisk, a.job.OutSize), outDisk, status); err != nil {
			status.Failure = err.Error()
		}
	}
	if a.job.Salvage > 0 && !a.job.Collect && status.Failure == "" {
		status.Unclaimed = someNames(a.hidden+scratchDir+"/out", a.buf[:wire.Block])
	}
	if err := host.send(wire.Exit, status.Encode()); err != nil {
		return err
	}
	<-orders.gone // turning off now could lose what the host has yet to read
	return nil
}

// serveDisk does the job with only the output disk to report on.
func (a *agent) serveDisk(outDisk *direct) error {
	out := frame.NewWriter(outDisk, a.job.OutSize)
	stderr := out.Stream(frame.Stderr)
	status := a.do(stdio{out: out.Stream(frame.Stdout), err: stderr}, orders{})
	if status.OutOfMemory {
		fmt.Fprintln(stderr, "cordon:", wire.OutOfMemory)
	}
	if status.DiskFull {
		fmt.Fprintln(stderr, "cordon:", wire.DiskFull)
	}
	return a.finish(out, outDisk, status)
}

// do runs the command or serves calls, and returns once nothing that it started is left.
func (a *agent) do(files stdio, orders orders) wire.Status {
	if a.refusal != nil {
		return failed(a.refusal)
	}
	if err := freshen(a.job); err != nil {
		return failed(err)
	}
	var err error
	if a.hidden, err = enterRoot(a.job, a.disks); err != nil {
		return failed(err)
	}
	if a.job.Egress {
		env, err := tunnel.Start(a.job.Tunnel, a.host)
		if err != nil {
			return failed(fmt.Errorf("starting the tunnel: %w", err))
		}
		a.job.Env = append(env, a.job.Env...)
	}
	if a.job.Sinkhole {
		if a.sinkhole, err = tunnel.StartSinkhole(); err != nil {
			return failed(fmt.Errorf("starting the sinkhole: %w", err))
		}
	}
	if a.job.SaveRoot {
		if a.saver, err = newSaver(a.job, a.hidden); err != nil {
			return failed(err)
		}
	}
	c, err := prepare(a.job)
	if err == nil {
		err = os.Chown("/out", int(c.uid), int(c.gid))
	}
	if err != nil {
		return failed(err)
	}
	if a.job.Work {
		if a.work, err = mountWork(a.hidden, c.account); err != nil {
			return failed(fmt.Errorf("the working copy: %w", err))
		}
	}
	if err := c.makeFolder(c.dir); err != nil {
		return failed(fmt.Errorf("the working folder: %w", err))
	}
	if a.job.Lasting {
		return a.last(c, &sender{w: a.host.Messages}, orders)
	}
	return ended(c.run(a.job, files, orders))
}

func failed(err error) wire.Status { return wire.Status{Failure: err.Error()} }

// ended returns the status of a command.
func ended(exit uint8, err error) wire.Status {
	if err != nil {
		return failed(err)
	}
	if exit == 0 {
		return wire.Status{}
	}
	return wire.Status{Exit: exit, OutOfMemory: killedForMemory(), DiskFull: diskFull()}
}

// finish writes the files and the end of the output disk.
func (a *agent) finish(out *frame.Writer, outDisk *direct, status wire.Status) error {
	end := frame.End{Status: int(status.Exit), Error: status.Failure}
	collect := func(wanted bool, what string, write func(*frame.Writer) error) {
		if !wanted || end.Error != "" {
			return
		}
		// The host finds out from the disk itself that it is full.
		if err := write(out); err != nil && !errors.Is(err, frame.ErrFull) {
			end.Error = "collecting " + what + ": " + err.Error()
		}
	}
	collect(a.sinkhole != nil, "the sinkhole's notes", func(out *frame.Writer) error {
		_, err := io.WriteString(out.Stream(frame.Attempts), strings.Join(a.sinkhole.Notes(), "\n"))
		return err
	})
	if a.job.Salvage > 0 {
		out.Salvage(frame.Salvage{Limit: a.job.Salvage, Admit: roomFor(a.hidden + scratchDir), Times: a.job.Stream})
	}
	collect(a.job.Changes, "/work", func(out *frame.Writer) error { return a.work.collect(out, nil) })
	collect(a.job.Collect, "/out", func(out *frame.Writer) error { return out.Tree(frame.Out, "/out") })
	collect(a.job.Changes, "the commits", a.work.collectCommits) // after the files, which must not lose room to them
	collect(a.job.SaveRoot && status.Exit == 0, "the root", a.saver.save)
	return errors.Join(out.Close(end), outDisk.flush())
}

// A sender writes whole messages, for several goroutines.
type sender struct {
	mu  sync.Mutex
	w   io.Writer
	buf []byte
}

func (s *sender) send(kind wire.Kind, body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buf = wire.AppendMessage(s.buf[:0], kind, body)
	_, err := s.w.Write(s.buf)
	return err
}

// writer makes a message of each Write, or as many as it takes.
func (s *sender) writer(kind wire.Kind) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		for part := range slices.Chunk(p, wire.MaxBody) {
			if err := s.send(kind, part); err != nil {
				return 0, err
			}
		}
		return len(p), nil
	})
}

// stdio returns that of a job whose messages s sends over host.
func (s *sender) stdio(job *wire.Job, host *link.Link) stdio {
	files := stdio{out: s.writer(wire.Stdout), err: s.writer(wire.Stderr)}
	if job.Stdin {
		files.in = host.Stdin
	}
	return files
}

// started tells the host that a lasting job or a call has begun. If it cannot, the next message fails too.
func (s *sender) started(pid int) {
	_ = s.send(wire.Started, binary.LittleEndian.AppendUint32(nil, uint32(pid)))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// wrap names the operation and the path in a system call's error.
func wrap(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: path, Err: err}
}
