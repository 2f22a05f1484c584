package vm

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/terminal"
)

const (
	// answerWithin is how long a started guest has to say anything at all.
	answerWithin = 2 * time.Minute
	// explainWithin is how long a machine whose stream ended has to say why.
	explainWithin = time.Second
)

// An ending is how the guest's messages ended.
type ending struct {
	status    wire.Status
	err       error
	unwritten error // why some of the command's output was lost
}

var errCut = fault.Crash.Errorf("the VM stopped before its command ended: its kernel panicked, or it was turned off from inside")

// serve is the host's end of a machine's stream, until the guest gives its status.
func (r *run) serve(ctx context.Context, m machine.Machine, conn io.ReadWriteCloser) (wire.Status, error) {
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	off := make(chan error, 1)
	go func() { off <- m.Wait(watching) }()

	// The network ends with ctx, so a guest that lingers has none.
	network, endNetwork := context.WithCancel(ctx)
	defer endNetwork()
	var accept link.Handler
	if r.Egress != nil {
		accept = r.Egress.Serve(network)
	}
	guest := link.Host(conn, accept)
	defer guest.Close()
	context.AfterFunc(network, guest.CutNetwork)
	tell(guest, wire.Clock, wire.EncodeClock(time.Now()))
	if r.Lasting != nil {
		r.Started = func(int) { r.Lasting.Ready(guest) }
	}
	return r.converse(ctx, guest, off)
}

// converse relays stdio until the guest gives its status, or off says that its machine is.
// Whatever can block runs in a goroutine of its own, so that nothing the guest does can hold this one.
func (r *run) converse(ctx context.Context, guest *link.Link, off <-chan error) (wire.Status, error) {
	ended, unreadable, over := make(chan ending, 1), make(chan error, 1), make(chan struct{})
	defer close(over)
	go func() { ended <- r.receive(guest) }()
	if r.Terminal != nil || r.Signals != nil {
		go r.control(over, guest)
	}
	if r.Stdin != nil {
		go feed(guest.Stdin, r.Stdin, unreadable)
	}

	done, silence := ctx.Done(), time.After(answerWithin)
	var overdue <-chan time.Time
	var stop <-chan Stop
	var hostFull <-chan struct{}
	if r.Lasting != nil {
		stop, hostFull = r.Lasting.Stop, r.disks.hostFull
	}
	askToStop := func() {
		if !r.lingered {
			r.lingered, done, overdue = true, nil, time.After(r.Linger)
			// If this cannot be sent, the guest is overdue.
			go tell(guest, wire.Stop, []byte(r.StopSignal[:min(len(r.StopSignal), wire.MaxBody)]))
		}
	}
	for {
		select {
		case end := <-ended:
			r.stdioErr = cmp.Or(r.stdioErr, end.unwritten)
			return end.status, explain(end.err, done, off)
		case err := <-off:
			if err != nil {
				return wire.Status{}, err
			}
			// An agent stays on until the host has its status. Its last message may say why it did not.
			select {
			case <-ended:
			case <-time.After(explainWithin):
			case <-done:
			}
			return wire.Status{}, errCut
		case err := <-unreadable:
			r.stdioErr = fmt.Errorf("reading the command's input: %w", err)
			if r.Linger <= 0 {
				return wire.Status{}, r.stdioErr
			}
			askToStop()
		case how := <-stop:
			if how == AtOnce {
				return wire.Status{}, nil
			}
			askToStop()
		case <-hostFull: // its commands get no time to use up the spare room
			r.Lasting.Full.Store(true)
			r.Notice("stopping the sandbox, since the host's disk is full")
			r.stdioErr, r.StopSignal, r.lingered = machine.ErrHostFull, "KILL", false
			askToStop()
		case <-silence:
			if !guest.Answered() {
				return wire.Status{}, fault.Crash.Errorf("the VM did not answer within %v of its start: try cordon doctor", answerWithin)
			}
		case <-done:
			if r.Linger <= 0 {
				return wire.Status{}, ctx.Err()
			}
			askToStop()
		case <-overdue:
			return wire.Status{}, fmt.Errorf("it was still running %v after it was asked to stop", r.Linger)
		}
	}
}

// control passes on signals, and each new size of the terminal.
func (r *run) control(over <-chan struct{}, guest *link.Link) {
	var resized <-chan terminal.Size
	if r.Terminal != nil {
		resized = r.Terminal.Resized
	}
	for signals := r.Signals; ; {
		select {
		case size, open := <-resized:
			if !open {
				resized = nil
				continue
			}
			tell(guest, wire.Resize, wire.Size(size).Encode())
		case signal, open := <-signals:
			if !open {
				signals = nil
				continue
			}
			tell(guest, wire.Signal, []byte{byte(signal)})
		case <-over:
			return
		}
	}
}

// tell sends a message. If the stream is broken, receive finds out.
func tell(guest *link.Link, kind wire.Kind, body []byte) {
	_, _ = guest.Messages.Write(wire.AppendMessage(nil, kind, body))
}

// explain prefers the backend's account of a cut stream, such as a full disk.
// It leaves any other err as it is.
func explain(err error, done <-chan struct{}, off <-chan error) error {
	if !errors.Is(err, errCut) {
		return err
	}
	select {
	case err := <-off:
		if err != nil {
			return err
		}
	case <-time.After(explainWithin):
	case <-done:
	}
	return errCut
}

// receive passes on the command's output, up to its status. With Linger, a
// writer that fails is closed to the command, whose files are still wanted.
func (r *run) receive(guest *link.Link) (end ending) {
	writers := map[wire.Kind]io.Writer{wire.Stdout: r.Stdout, wire.Stderr: r.Stderr}
	for messages, started := wire.NewReader(guest.Messages), r.Started; ; {
		kind, body, err := messages.Next()
		if err != nil {
			return ending{err: streamError(guest.Err())}
		}
		switch {
		case kind == wire.Started && started != nil && len(body) == 4:
			started(int(binary.LittleEndian.Uint32(body)))
			started = nil
		case kind == wire.Stdout, kind == wire.Stderr:
			if err = r.output.write(writers[kind], body); err == nil {
				continue
			}
			if r.Linger <= 0 {
				return ending{err: err}
			}
			if !errors.Is(err, syscall.EPIPE) {
				end.unwritten = err
			}
			writers[kind] = nil
			go tell(guest, wire.Close, []byte{byte(kind)})
		case kind == wire.Exit:
			if end.status, err = wire.DecodeStatus(body); err != nil {
				end.err = streamError(err)
			}
			return end
		default:
			return ending{err: streamError(fmt.Errorf("%w: an unknown message", wire.ErrProtocol))}
		}
	}
}

func streamError(err error) error {
	if errors.Is(err, wire.ErrProtocol) {
		return fault.Crash.Errorf("the VM was stopped for what it sent to the host: %w", err)
	}
	return errCut
}

// feed copies stdin to the guest, which may take none of it. An error in
// reading is never passed off as its end.
func feed(guest io.WriteCloser, stdin io.Reader, unreadable chan<- error) {
	buf := make([]byte, 64<<10)
	for {
		n, err := stdin.Read(buf)
		if _, err := guest.Write(buf[:n]); err != nil {
			return
		}
		if err == io.EOF {
			guest.Close()
			return
		} else if err != nil {
			unreadable <- err
			return
		}
	}
}
