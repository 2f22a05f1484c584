package vm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/text"
)

// A Sealed is a machine that has been measured, and has yet to start. Only it can run a job.
type Sealed interface {
	Certificate() *seal.Certificate
	// Exec runs the job and destroys the machine. An exit status other than 0 is no
	// error. Errors have a [fault.Cause].
	//
	// When ctx ends, Exec kills the machine and returns ctx's error. With
	// [Job.Linger] it first gives the guest that long, and may have a Result too.
	// So it may if the job's stdio fails. A broken pipe is then passed on to the
	// command, and is no error.
	Exec(ctx context.Context) (Result, error)
	Close()
}

// A run is one machine and its job.
type run struct {
	Job
	stream   bool
	disks    *disks
	machine  machine.Machine // until it is destroyed
	output   *output
	loneDir  string // for the one file that a Get may bring
	lingered bool   // the guest was asked to stop
	stdioErr error  // a failure of the job's stdio, which the run outlived
	result   Result
}

// Seal makes a stopped machine of plan for job, and measures it. stream is whether the plan's hardware has one.
func Seal(ctx context.Context, plan machine.Plan, stream bool, job Job) (Sealed, error) {
	if job.Notice == nil {
		job.Notice = func(string, ...any) {}
	}
	r := &run{Job: job, stream: stream, disks: &disks{dir: job.Scratch}}
	if err := r.seal(ctx, plan); err != nil {
		if r.Close(); ctx.Err() != nil {
			err = stoppedError(ctx.Err())
		}
		return nil, err
	}
	return r, nil
}

func (r *run) seal(ctx context.Context, plan machine.Plan) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.disks.make(ctx, &r.Job, r.stream); err != nil {
		return err
	}
	m, err := plan.Create(ctx, r.disks.machineDir(), r.disks.all)
	if err != nil {
		return err
	}
	r.machine = m
	if _, copies := m.(machine.Copier); copies && r.Lasting != nil {
		return fault.Refused("this hypervisor runs on copies of its disks, so it cannot keep a sandbox")
	}
	r.result.Certificate, err = m.Measure(ctx)
	return err
}

// Run is Seal, Exec and Close.
func Run(ctx context.Context, plan machine.Plan, stream bool, job Job) (Result, error) {
	sealed, err := Seal(ctx, plan, stream, job)
	if err != nil {
		return Result{}, err
	}
	defer sealed.Close()
	return sealed.Exec(ctx)
}

func (r *run) Certificate() *seal.Certificate { return r.result.Certificate }

func (r *run) Exec(ctx context.Context) (Result, error) { return r.attend(ctx, r.do) }

// attend does the job, and then stops writing to the caller.
func (r *run) attend(ctx context.Context, do func(context.Context) error) (Result, error) {
	r.output = newOutput()
	err := do(ctx)
	r.output.close()
	if stopped := ctx.Err(); stopped != nil && (err != nil || r.lingered) {
		if r.lingered && err != nil {
			r.Notice("the VM's output was not collected: %v", err)
		}
		err = stoppedError(stopped)
	}
	return r.result, cmp.Or(err, r.stdioErr)
}

func (r *run) Close() {
	_ = r.destroy() // which has given its notice
	r.disks.discard(nil)
}

func (r *run) destroy() error {
	if r.machine == nil {
		return nil
	}
	err := r.machine.Destroy()
	if r.machine = nil; err != nil {
		r.Notice("warning: %v", err) // a time limit or any other error would hide it
	}
	return err
}

func (r *run) do(ctx context.Context) error {
	status, err := r.runMachine(ctx)
	if err != nil {
		return err
	}
	r.disks.discard(r.disks.out)
	if r.readsOutput(status) {
		if status, err = r.extract(r.collecting(ctx), r.disks, status); err != nil {
			return err
		}
	}
	return r.conclude(status)
}

// readsOutput reports whether anything is wanted of the output disk.
func (r *run) readsOutput(status wire.Status) bool {
	return status.Failure == "" && (!r.stream || r.OutDir != "" || r.WorkOut != "" || r.SaveRoot != nil)
}

// collecting returns the context in which output is read. With Linger, what
// the command made is kept, however late ctx ends.
func (r *run) collecting(ctx context.Context) context.Context {
	if r.stream && r.Linger > 0 {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// runMachine takes the machine from its start to its destruction. It has a status only if there is a stream.
func (r *run) runMachine(ctx context.Context) (status wire.Status, err error) {
	m := r.machine
	defer func() { err = cmp.Or(err, r.destroy()) }()
	conn, err := m.Start(ctx, r.result.Certificate)
	switch {
	case err != nil:
		return wire.Status{}, err
	case (conn != nil) != r.stream:
		if conn != nil {
			conn.Close()
		}
		return wire.Status{}, errors.New("the job and the plan disagree on whether the machine has a stream")
	case conn == nil:
		err = m.Wait(ctx)
	default:
		status, err = r.serve(ctx, m, conn)
	}
	if copier, ok := m.(machine.Copier); ok && err == nil && r.readsOutput(status) {
		err = copier.CopyOut(r.collecting(ctx))
	}
	return status, err
}

// maxAttempts is the most bytes of notes that a sinkhole can have.
const maxAttempts = 2 << 20

// extract reads the output disk, which has the status if no stream gave one.
func (r *run) extract(ctx context.Context, disks *disks, status wire.Status) (wire.Status, error) {
	into := map[string]disk.Target{}
	if r.OutDir != "" {
		into[frame.Out] = disk.Target{Dir: r.OutDir, Times: r.Salvage && r.stream}
	}
	if r.loneDir != "" {
		into[frame.Lone] = disk.Target{Dir: r.loneDir, Times: true}
	}
	var deleted bytes.Buffer
	if r.WorkOut != "" {
		into[frame.Work] = disk.Target{Dir: r.WorkOut, Forbid: wire.Git, Times: r.Salvage && r.stream}
		into[frame.Commits] = disk.Target{Dir: r.GitOut, Times: r.Salvage && r.stream}
		into[frame.Deleted] = disk.Target{Writer: &deleted, Limit: maxDeleted}
	}
	var attempts strings.Builder
	if r.Sinkhole {
		into[frame.Attempts] = disk.Target{Writer: &attempts, Limit: maxAttempts}
	}
	saved := false
	if r.SaveRoot != nil && (!r.stream || status.Exit == 0) {
		into[frame.Root] = disk.Target{Limit: disks.rootRoom, Writer: writerFunc(func(p []byte) (int, error) {
			saved = true
			return r.SaveRoot.Write(p)
		})}
	}
	if !r.stream {
		into[frame.Stdout] = disk.Target{Writer: r.output.patient(ctx, r.Stdout)}
		into[frame.Stderr] = disk.Target{Writer: r.output.patient(ctx, r.Stderr)}
	}
	end, err := disk.Extract(ctx, disks.out, disks.outSize, r.MaxOutput, into, r.Notice)
	if err != nil {
		if fault.CauseOf(err) == fault.Host {
			r.result.Partial = true
			r.result.Deleted, _ = parseDeleted(deleted.String())
		}
		return status, err
	}
	r.result.Attempts = strings.FieldsFunc(attempts.String(), func(r rune) bool { return r == '\n' })
	if end.Status < 0 || end.Status > 255 {
		return status, fault.Crash.Errorf("%w: an exit status of %d", frame.ErrMalformed, end.Status)
	}
	if !r.stream {
		status.Exit = uint8(end.Status)
	}
	if status.Failure = end.Error; status.Failure != "" {
		return status, nil
	}
	if r.SaveRoot != nil && saved != (status.Exit == 0) {
		return status, fault.Crash.Errorf("%w: it must have a root if the command succeeded, and only then", frame.ErrMalformed)
	}
	r.result.Deleted, err = parseDeleted(deleted.String())
	return status, err
}

func (r *run) conclude(status wire.Status) error {
	if status.Failure != "" {
		return fault.Crash.Errorf("in the VM: %s", text.Escape(status.Failure))
	}
	if status.OutOfMemory {
		r.Notice("%s", wire.OutOfMemory)
	}
	if status.DiskFull {
		r.Notice("%s", wire.DiskFull)
	}
	if r.Salvage && status.Unclaimed != "" {
		r.Notice("warning: what the command left in /out was not kept (--out DIR keeps it): %s", text.Escape(status.Unclaimed))
	}
	r.result.Exit, r.result.Finished = int(status.Exit), true
	r.result.OutOfMemory, r.result.DiskFull = status.OutOfMemory, status.DiskFull
	return nil
}

func stoppedError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.Timeout.Errorf("the VM passed its time limit: %w", err)
	}
	return fault.Cancelled.Errorf("the VM was stopped: %w", err)
}
