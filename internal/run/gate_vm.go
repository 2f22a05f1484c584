package run

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/release/quarantine"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/text"
)

// The most that a gate's VM may hand back. Its disks are sparse.
const (
	maxVerdicts = 16 << 20
	maxPixels   = 16 << 30
)

// A program is what a gate's VM runs, fixed before the first step.
type program struct {
	path   string // a private copy
	digest digest.Digest
	args   []string
	root   *image.Root
	// compares is set for Cordon's screener, which is given the input too.
	compares bool
}

func (g *gate) hardware(p program) machine.Hardware {
	if p.compares {
		return g.plan.GateHardware(len(g.space.Data))
	}
	return g.plan.GateHardware(0)
}

// prepare readies the caller's own program, or without one, that verb of cordon-gate.
func (g *gate) prepare(ctx context.Context, own, onImage, verb string) (p program, err error) {
	source := own
	if own == "" {
		p.args, p.compares = []string{verb}, verb == "screen"
		source, err = g.Host.GuestProgram("cordon-gate")
	} else if info, absent := os.Stat(own); absent != nil || !info.Mode().IsRegular() {
		err = fault.Invalid("--screener %s: there is no such file", own)
	} else if info.Size() > plan.GateMemory {
		err = fault.Invalid("--screener %s is larger than the limit of %s", own, text.Size(plan.GateMemory))
	}
	if err := cmp.Or(g.Machines.Prepare(ctx, g.hardware(p)), err); err != nil {
		return p, err
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return p, err
	}
	first, _, _ := bytes.Cut(content, []byte("\n"))
	if script := bytes.HasPrefix(first, []byte("#!")) && !bytes.HasSuffix(first, []byte("\r")); !script && !bytes.HasPrefix(content, []byte("\x7fELF")) {
		return p, fault.Invalid("%s must be a Linux program, or a script that starts with #! and has Unix line ends", source)
	}
	var task contract.Task
	if task.Image, err = g.space.Images.Resolve(ctx, onImage); err != nil {
		return p, err
	}
	if p.root, err = g.space.Root(ctx, task.ImageDigest()); err != nil {
		return p, err
	}
	dir, err := g.space.Folder()
	if err != nil {
		return p, err
	}
	p.path, p.digest = filepath.Join(dir, "gate"), digest.Of(content)
	return p, os.WriteFile(p.path, content, 0o700)
}

// examine runs a program on held files, in a fresh VM with no stream, and returns the
// folder of what it wrote. If the program fails, the files stay held and there is no folder.
func (g *gate) examine(ctx context.Context, p program, held []release.File, maxOutput int64) (string, *receipt.Gate, error) {
	log := &event.TaskLog{To: g.events, Step: "gate"}
	defer log.Close()
	scratch, err := g.space.Folder()
	out, problem := g.space.Folder()
	job := vm.Job{
		Root: p.root.File, Env: p.root.Config.Env, Command: append([]string{"/in/gate"}, p.args...),
		Inputs: []disk.Source{{At: "in/gate", Handle: files.Made(p.path)}, {At: "in/files", Mountpoint: true}},
		Disk:   maxOutput + 1<<30, MaxOutput: maxOutput, Scratch: scratch, OutDir: out, Stdout: log, Stderr: log, Notice: g.events.Notice,
	}
	if patterns := g.plan.Gate.Patterns; len(patterns) > 0 {
		job.Inputs = append(job.Inputs, disk.Source{At: "in/patterns", Data: []byte(strings.Join(patterns, "\n") + "\n")})
	}
	for _, f := range held {
		job.Inputs = append(job.Inputs, disk.Source{At: "in/files/" + f.Name, Handle: files.Made(g.held.Path(f.Name))})
	}
	if err = cmp.Or(err, problem); err == nil && p.compares {
		err = g.addInput(&job)
	}
	if err != nil {
		return "", nil, err
	}
	limited, cancel := context.WithTimeout(ctx, g.plan.Gate.Timeout)
	defer cancel()
	record := &receipt.Gate{Program: p.digest}
	sealed, err := g.Machines.Seal(limited, g.hardware(p), job)
	if err == nil {
		defer sealed.Close()
		done, problem := sealed.Exec(limited)
		record.Certificate, err = sealed.Certificate().Lines(), cmp.Or(problem, done.Failure())
	}
	switch cause := fault.CauseOf(err); {
	case err == nil:
		return out, record, nil
	case cause == fault.Seal:
		return "", record, fault.Refused("the gate's VM: %s", err.Error())
	case ctx.Err() != nil || cause == fault.Host:
		return "", record, fmt.Errorf("the gate's VM: %w", err)
	case cause == fault.Timeout:
		g.held.HoldRest(fmt.Sprintf("the gate did not finish in %v (--gate-timeout)", g.plan.Gate.Timeout))
	default:
		g.events.Notice("the gate failed: %v", err)
		g.held.HoldRest(fmt.Sprintf("the gate failed (%s)", cause))
	}
	return "", record, nil
}

// candidates returns the files that a gate is to look at, and holds those that are too many.
func (g *gate) candidates(wanted func(release.File) bool) (files []release.File) {
	for i, f := range g.held.Files {
		if !wanted(f) {
			continue
		}
		if len(files) < release.MaxExamined {
			files = append(files, f)
		} else {
			g.held.Files[i].Held = fmt.Sprintf("a gate examines only %d files of a run", release.MaxExamined)
		}
	}
	return files
}

// screen returns the screener's verdicts. It runs even on no files, so that the receipt cannot tell.
func (g *gate) screen(ctx context.Context) ([]byte, *receipt.Gate, error) {
	files := g.candidates(g.held.Eligible)
	out, record, err := g.examine(ctx, g.screener, files, maxVerdicts)
	if out == "" {
		return nil, record, err
	}
	verdicts, err := os.ReadFile(filepath.Join(out, "verdicts.jsonl")) // its links all stay inside
	if err != nil {
		g.held.HoldRest("the screener wrote no /out/verdicts.jsonl")
	}
	return verdicts, record, nil
}

// rebuild adds a new file for each original that quarantine can read.
func (g *gate) rebuild(ctx context.Context) (*receipt.Gate, error) {
	files, converter := g.candidates(func(release.File) bool { return true }), g.converter
	if len(files) == 0 {
		return nil, nil
	}
	if slices.ContainsFunc(files, func(f release.File) bool { return quarantine.NeedsPDF(g.held.Path(f.Name)) }) {
		// Without Poppler, the PDFs are held and the rest still comes out.
		if root, err := g.Host.Images(g.events).PDF(ctx); err != nil {
			g.events.Notice("no PDF can be rebuilt: %v", err)
		} else {
			defer root.Close()
			converter.root = root
		}
	}
	out, record, err := g.examine(ctx, converter, files, maxPixels)
	for i, f := range files { // they are the first of the folder's
		if out == "" {
			g.held.Files[i].Held = "the quarantine VM failed, or passed its time limit (--gate-timeout)"
			continue
		}
		var extension string
		rebuilt, cause := g.held.Hold(f.Origin, func(w io.Writer) (err error) {
			extension, err = quarantine.Rebuild(ctx, out, f.Name, w)
			return err
		})
		if cause != nil {
			g.held.Files[i].Held = cause.Error()
		} else {
			rebuilt.RebuiltFrom, rebuilt.Extension = f.Name, extension
		}
	}
	return record, errors.Join(err, ctx.Err())
}
