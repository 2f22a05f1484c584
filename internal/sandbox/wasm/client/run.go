package client

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A Call is one use of a task.
type Call struct {
	Args []value.Value     // in parameter order
	Env  []string          // NAME=VALUE: secret placeholders only
	HTTP http.RoundTripper // nil denies every request
	Log  io.Writer         // gets the task's stderr, raw and uncapped; nil drops it. A write may outlast a killed task
}

// A Sealed is an executor that has been measured and has loaded the task. Only it can run one.
type Sealed struct {
	pool          *Pool
	e             *executor
	failed, paced bool
}

// Seal takes an executor out of the pool, or starts one. Close returns it.
func (p *Pool) Seal(ctx context.Context) (*Sealed, error) {
	e, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	return &Sealed{pool: p, e: e}, nil
}

// Certificate says what was measured.
func (s *Sealed) Certificate() *seal.Certificate { return s.e.certificate }

// Failed reports whether the executor was killed, as one is that saw any failure.
func (s *Sealed) Failed() bool { return s.failed }

// Close gives the executor back to its pool.
func (s *Sealed) Close(ctx context.Context) {
	if s.failed {
		return
	}
	if s.paced {
		_ = s.e.conn.Send(wire.Frame{Kind: wire.Release}) // its next use reports a broken pipe
	}
	s.pool.put(ctx, s.e)
}

// Exec calls the task in a fresh instance and returns its checked result.
// The end of ctx is the time limit; if it has no deadline or timetable, the task's own applies.
// An error has a fault.Cause.
func (s *Sealed) Exec(ctx context.Context, call Call) (value.Value, error) {
	e, task := s.e, s.pool.task
	if len(call.Args) != len(task.Type.Params) {
		return nil, fault.Host.Errorf("the task takes %s, not %d", text.Count(len(task.Type.Params), "argument"), len(call.Args))
	}
	seat := turns.From(ctx)
	if _, ok := ctx.Deadline(); !ok && seat == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, task.Limits.Timeout)
		defer cancel()
	}
	if ctx.Err() != nil {
		return nil, ended(ctx)
	}
	var output []byte
	requests := &requests{ctx: ctx, transport: call.HTTP}
	defer requests.close()
	if err := e.during(ctx, requests, func() (err error) {
		output, err = e.call(ctx, task, call, requests)
		return err
	}); err != nil {
		e.retire(seat)
		s.failed = true
		return nil, err
	}
	if s.paced = seat != nil; task.Type.Result == nil {
		return value.Null, nil
	}
	parser := value.Parser{LooseKeys: true} // a program cannot see the WIT, so Go writes its fields' own names
	if s.paced {
		parser.Yield = seat.Await
	}
	result, err := parser.Parse(ctx, task.Type.Result, output)
	if ctx.Err() != nil {
		return nil, ended(ctx)
	}
	if err != nil {
		return nil, fault.BadResult.Errorf("the task's result is not of its type: %s", err.Error())
	}
	return result, nil
}

// call is the only place that starts guest code. It serves the executor's
// requests until the task ends, and returns its standard output.
func (e *executor) call(ctx context.Context, task contract.Task, call Call, requests *requests) ([]byte, error) {
	if !e.certificate.Covers(e.cmd.Process.Pid) {
		return nil, fault.Seal.Errorf("the executor has no certificate")
	}
	for _, variable := range call.Env {
		if err := e.conn.Queue(wire.Frame{Kind: wire.Env, Data: []byte(variable)}); err != nil {
			return nil, e.lost(err)
		}
	}
	in := newInput(task.Type.Params, call.Args)
	deadline, _ := ctx.Deadline()
	first := in.next(wire.Call, e.input)
	first.A = int64(time.Until(deadline))
	if requests.actor != nil { // its lane keeps its limit
		_ = e.conn.Queue(wire.Frame{Kind: wire.Turns, A: requests.began.UnixNano()}) // Send reports a failure
		first.A = math.MaxInt64 / 4
	}
	err := e.conn.Send(first)

	var output []byte
	for err == nil {
		var f wire.Frame
		if f, err = e.receive(wire.Data, wire.Log, wire.Input, wire.HTTP, wire.Done); err != nil {
			return nil, err
		}
		turns.From(ctx).Await(ctx) // a paused task may have left thousands of frames in the pipe
		switch f.Kind {
		case wire.Data:
			if int64(len(output)+len(f.Data)) > task.Limits.MaxOutput {
				return nil, fault.Cap.Errorf("the task's output passed its max-output of %s", text.Size(task.Limits.MaxOutput))
			}
			output = append(output, f.Data...)
		case wire.Log:
			if call.Log != nil {
				writeLog(ctx, call.Log, f.Data)
			}
		case wire.Input:
			err = e.conn.Send(in.next(wire.Reply, e.input))
		case wire.HTTP:
			err = e.conn.Send(requests.serve(f))
		case wire.Done:
			return output, nil
		}
	}
	return nil, e.lost(err)
}

// writeLog waits for w, but no longer than ctx lasts.
func writeLog(ctx context.Context, w io.Writer, data []byte) {
	data, written := bytes.Clone(data), make(chan struct{})
	go func() {
		defer close(written)
		_, _ = w.Write(data) // a lost log does not fail the step
	}()
	select {
	case <-written:
	case <-ctx.Done():
	}
}

// An input is the unsent pieces of a call's JSON object of arguments.
type input [][]byte

func newInput(params []value.Field, args []value.Value) input {
	in := append(make(input, 0, 2*len(args)+2), []byte("{"))
	for i, param := range params {
		key := []byte(`,"` + param.Name + `":`) // a WIT name needs no escapes
		if i == 0 {
			key = key[1:]
		}
		in = append(in, key, args[i])
	}
	return append(in, []byte("}"))
}

// next returns a frame with as much of the input as fits in buf.
func (in *input) next(kind wire.Kind, buf []byte) wire.Frame {
	for len(*in) > 0 && len(buf) < cap(buf) {
		piece := (*in)[0]
		n := min(len(piece), cap(buf)-len(buf))
		buf = append(buf, piece[:n]...)
		if (*in)[0] = piece[n:]; n == len(piece) {
			*in = (*in)[1:]
		}
	}
	f := wire.Frame{Kind: kind, Data: buf}
	if len(*in) == 0 {
		f.B = 1
	}
	return f
}
