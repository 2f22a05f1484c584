//go:build linux && amd64

package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/store"
)

const (
	templateKind    = "templates"
	templateVersion = 1
)

// A template is the saved state of a machine whose agent is waiting for a job.
// It has seen only blank disks, so it holds nothing of any run.
type template struct {
	cache  *store.Cache
	key    digest.Digest
	cancel context.CancelFunc

	ready chan struct{} // closed once entry or err is set
	entry *store.Entry
	err   error
}

// key names all that decides how a machine of this plan boots.
func (p *plan) key(more ...any) digest.Digest {
	boot := p.hardware.Boot
	return digest.Of(fmt.Appendf(nil, "%#v", []any{p.qemu.identity, p.cpu, p.board(), kernelOptions, emulatedOptions, boot.Kernel.Digest, boot.Initramfs.Digest, more}))
}

// prepareTemplate makes the plan's template if the cache has none. One that is
// there is verified in the background, while the caller packs disks and QEMU starts.
func (p *plan) prepareTemplate(ctx context.Context) error {
	cache := p.config.Cache
	if cache == nil {
		_, err := p.qemu.version(ctx)
		return err
	}
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t := &template{cache: cache, key: p.key(templateVersion), cancel: cancel, ready: make(chan struct{})}
	_, missing := os.Stat(filepath.Join(cache.Dir(), templateKind, t.key.Hex()))
	go func() {
		defer close(t.ready)
		t.entry, t.err = cache.Until(background).Get(templateKind, t.key, func(w io.Writer) error { return p.saveTemplate(background, w) })
	}()
	if missing != nil {
		if err := t.await(ctx); err != nil {
			return errors.Join(err, t.close())
		}
	}
	p.template = t
	return nil
}

func (t *template) await(ctx context.Context) error {
	select {
	case <-t.ready:
		if t.err != nil {
			return fmt.Errorf("preparing a VM template: %w", t.err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *template) close() error {
	if t == nil {
		return nil
	}
	t.cancel()
	if <-t.ready; t.entry == nil {
		return nil
	}
	return t.entry.File.Close()
}

func (p *plan) saveTemplate(ctx context.Context, w io.Writer) error {
	m, err := p.bootBlank(ctx, patience)
	if err != nil {
		return err
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	ours, theirs, err := os.Pipe()
	if err != nil {
		return m.abandon(err)
	}
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { ours.Close() })()
	m.saving.Store(true)
	err = m.migrate(ctx, theirs, command{Execute: "stop"},
		command{"migrate-set-parameters", map[string]any{"max-bandwidth": 1 << 40}},
		command{"migrate", map[string]any{"uri": "fd:state"}})
	if err == nil {
		_, err = io.Copy(w, ours)
	}
	if err == nil {
		err = m.awaitMigration(ctx)
	}
	return m.abandon(err)
}

// restore loads the template into a machine that was launched to receive one.
// QEMU gets a pipe, never the cache's file.
func (t *template) restore(ctx context.Context, m *vm) error {
	if err := t.await(ctx); err != nil {
		return err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	id, err := proc.FileID(theirs.Stat())
	if err != nil {
		closeAll(theirs, ours)
		return err
	}
	m.want.Template, m.want.Channels = t.entry.Digest, append(m.want.Channels, id)
	go t.send(ours)
	if err = m.migrate(ctx, theirs, command{"migrate-incoming", map[string]any{"uri": "fd:state"}}); err == nil {
		err = m.awaitMigration(ctx)
	}
	if err != nil && ctx.Err() == nil {
		return errors.Join(fmt.Errorf("loading its template, which the next run makes again: %w", m.abandon(err)), t.cache.Remove(templateKind, t.key))
	}
	return err
}

// send splices the template into a pipe, and closes the pipe. If it stops short, QEMU reports the error.
func (t *template) send(pipe *os.File) {
	defer pipe.Close()
	out := pipe.Fd()
	_, _ = unix.FcntlInt(out, unix.F_SETPIPE_SZ, mebibyte) // a smaller pipe is only slower
	in, err := t.entry.File.SyscallConn()
	if err != nil {
		return
	}
	_ = in.Control(func(fd uintptr) {
		for offset := int64(0); offset < t.entry.Size; {
			n, err := unix.Sendfile(int(out), int(fd), &offset, int(t.entry.Size-offset))
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
}

// migrate gives QEMU a pipe under the name "state", closes it here, and runs the commands.
func (m *vm) migrate(ctx context.Context, pipe *os.File, commands ...command) error {
	defer pipe.Close()
	_, err := m.monitor.run(ctx, pipe, append([]command{
		{"getfd", map[string]any{"fdname": "state"}},
		{"migrate-set-capabilities", map[string]any{"capabilities": []any{map[string]any{"capability": "events", "state": true}}}},
	}, commands...)...)
	return err
}

func (m *vm) awaitMigration(ctx context.Context) error {
	select {
	case status := <-m.migrated:
		if status != "completed" {
			return errors.New("QEMU could not transfer the machine's state")
		}
		return nil
	case <-m.monitor.done:
		return errMonitorClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
