package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/value"
)

// callGated is Call behind a gate. Under the screen, it fails only for what no task chose.
func (c *Caller) callGated(ctx context.Context, this *call, input []byte) (*receipt.Receipt, error) {
	p := c.newPassage(this)
	p.arguments = input
	result, r, err := c.execute(ctx, this, input)
	if r == nil {
		p.abandon()
		return nil, err
	}
	var lost error
	if err == nil {
		lost = p.holdResult(context.WithoutCancel(ctx), c.function.Type.Result, result)
	}
	for _, s := range c.steps {
		if log := p.logs[s.Name]; log != nil {
			lost = errors.Join(lost, p.holdBytes(s.Name+".log", log.bytes()))
		}
	}
	public, problem := p.finish(ctx, r, err, lost)
	switch {
	case !p.Screen:
		return public, errors.Join(err, problem)
	case len(r.Steps) == 0:
	case conditional(c.steps[0].Node): // whether it was even tried is a bit of the input, of the author's choice
		public.Steps[0].Certificate = nil
	case r.Steps[0].Certificate != nil: // a task has run
	case r.Steps[0].Cause == fault.Seal:
		return public, fault.Refused("the sandbox of step %q was not as planned; see %s", r.Steps[0].Name, p.folder.AuditPath())
	case r.Steps[0].Cause == fault.Host:
		return public, fmt.Errorf("step %q could not be started; see %s", r.Steps[0].Name, p.folder.AuditPath())
	}
	return public, problem
}

// conditional reports whether the input decides if a first step's task is called.
func conditional(n *contract.Node) bool {
	return n.When != nil || n.Each != nil || slices.ContainsFunc(n.Paths(), func(p *contract.Path) bool { return !p.Optional && p.Count(contract.Case) > 0 })
}

// holdResult holds each file in a result, and the result itself unless it is only a file or dir.
func (p *passage) holdResult(ctx context.Context, t *value.Type, result value.Value) error {
	if t == nil {
		return nil
	}
	held := map[string]string{} // as in a delivery, what is named twice is copied once
	result, err := files.Rename(ctx, t, result, func(_ value.Kind, at, handle string) (string, error) {
		if held[handle] != "" {
			return held[handle], nil
		}
		origin := path.Join("out", jsonPathToFile.Replace(at))
		if t.Kind == value.File {
			origin = path.Join("out", filepath.Base(files.Handle(handle).Path()))
		}
		held[handle] = origin
		return origin, p.holdTree(ctx, origin, files.Handle(handle))
	})
	if err != nil || t.Kind == value.File || t.Kind == value.Dir {
		return err
	}
	return p.holdBytes("result.json", fmt.Appendf(nil, "%s\n", result))
}

// runGated is the rest of Run behind a gate. Under the screen, the status is always 0.
func (c *Caller) runGated(ctx context.Context, this *call, cmd *command, input []byte) (int, *receipt.Receipt, error) {
	if err := c.gate.admits(cmd); err != nil {
		return 0, nil, err
	}
	p := c.newPassage(this)
	this.filter = c.opts.Files // with one step, what is left out of the input is not the workload's doing
	dir, err := this.folder()
	if err != nil {
		return 0, nil, err
	}
	var streams [2]*os.File
	for i, name := range []string{"stdout", "stderr"} {
		if streams[i], err = os.Create(filepath.Join(dir, name)); err != nil {
			return 0, nil, err
		}
		defer streams[i].Close()
	}
	cmd.Stdout, cmd.Stderr = streams[0], streams[1]

	_, r, err := c.execute(ctx, this, input)
	if r != nil {
		err = cmd.failure(ctx, r, err)
	}
	if r == nil || cmd.done.Certificate == nil { // the command never started
		p.abandon()
		return 0, r, err
	}
	var lost error
	if cmd.done.Finished {
		p.folder.ExitStatus = &cmd.done.Exit
		lost = p.holdTree(context.WithoutCancel(ctx), "out", files.Made(cmd.job.OutDir))
	}
	for _, stream := range streams {
		if size, _ := stream.Seek(0, io.SeekCurrent); size > 0 {
			lost = errors.Join(lost, p.holdTree(context.WithoutCancel(ctx), filepath.Base(stream.Name()), files.Made(stream.Name())))
		}
	}
	r, problem := p.finish(ctx, r, err, lost)
	if p.Screen {
		return 0, r, problem
	}
	return cmd.done.Exit, r, errors.Join(err, problem)
}

// holdTree holds each file that h has.
func (p *passage) holdTree(ctx context.Context, origin string, h files.Handle) error {
	filter := p.call.filter
	filter.Notice = p.call.log.notice
	var links []string
	err := filter.Walk(ctx, h, func(e files.Entry) error {
		name := path.Join(origin, e.Name)
		if !e.Mode.IsRegular() {
			if e.Link != "" {
				links = append(links, name)
			}
			return nil
		}
		from, err := e.Open()
		if err != nil {
			return err
		}
		defer from.Close()
		return p.hold(name, from)
	})
	if links != nil {
		p.call.log.notice("left out of the output, links, which no gate passes: %s", files.Some(links))
	}
	return err
}

func (p *passage) holdBytes(origin string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return p.hold(origin, bytes.NewReader(data))
}

func (p *passage) hold(origin string, from io.Reader) error {
	_, err := p.folder.Hold(origin, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	})
	return err
}
