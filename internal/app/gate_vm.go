package app

import (
	"bytes"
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
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/release/quarantine"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/text"
)

// What a gate's VM may use.
const (
	gateMemory  = 512 << 20
	maxVerdicts = 16 << 20
	maxPixels   = 16 << 30 // all that quarantine hands back; its disks are sparse
)

// A gateProgram is what a gate's VM runs, fixed before the workload starts.
type gateProgram struct {
	path   string // a private copy
	digest digest.Digest
	args   []string
	root   *image.Root
	// compares is set for Cordon's screener, which is given the input too.
	compares bool
}

func (p *passage) hardware(compares bool) machine.Hardware {
	hardware := machine.Hardware{Tier: policy.Offline, Memory: gateMemory, CPUs: 1}
	if p.quarantine {
		hardware.Tier = policy.Untrusted
	}
	if compares {
		hardware.DataDisks = len(p.call.disks.data)
	}
	return hardware
}

func (p *passage) prepareGates(ctx context.Context) (err error) {
	compares := p.Screen && p.Screener == ""
	if _, err := p.host.plan(ctx, p.hardware(compares)); err != nil {
		return err
	}
	if p.quarantine {
		if p.converter, err = p.program(ctx, "", "", "quarantine"); err != nil {
			return err
		}
	}
	if p.Screen {
		if p.screener, err = p.program(ctx, p.Screener, p.ScreenerImage, "screen"); err != nil {
			return err
		}
		p.screener.compares = compares
	}
	return nil
}

// program readies the caller's own program, or without one, that verb of cordon-gate.
func (p *passage) program(ctx context.Context, own, onImage, verb string) (g gateProgram, err error) {
	source := own
	if own == "" {
		if source, err = p.call.app.guestProgram("cordon-gate"); err != nil {
			return g, err
		}
		g.args = []string{verb}
	} else if info, err := os.Stat(own); err != nil || !info.Mode().IsRegular() {
		return g, fault.Invalid("--screener %s: there is no such file", own)
	} else if info.Size() > gateMemory {
		return g, fault.Invalid("--screener %s is larger than the limit of %s", own, text.Size(gateMemory))
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return g, err
	}
	first, _, _ := bytes.Cut(content, []byte("\n"))
	if script := bytes.HasPrefix(first, []byte("#!")) && !bytes.HasSuffix(first, []byte("\r")); !script && !bytes.HasPrefix(content, []byte("\x7fELF")) {
		return g, fault.Invalid("%s must be a Linux program, or a script that starts with #! and has Unix line ends", source)
	}
	var task contract.Task
	if onImage != "" {
		if task.Image, err = p.call.app.images().Resolve(ctx, onImage); err != nil {
			return g, err
		}
	}
	if g.root, err = p.call.root(ctx, task.ImageDigest()); err != nil {
		return g, err
	}
	dir, err := p.call.folder()
	if err != nil {
		return g, err
	}
	g.path, g.digest = filepath.Join(dir, "gate"), digest.Of(content)
	return g, os.WriteFile(g.path, content, 0o700)
}

// examine runs a gate on files, in a fresh VM with no stream, and returns the
// folder of what it wrote. If the gate fails, the files are held and there is no folder.
func (p *passage) examine(ctx context.Context, g gateProgram, held []release.File, maxOutput int64) (string, *receipt.Gate, error) {
	plan, err := p.host.plan(ctx, p.hardware(g.compares))
	if err != nil {
		return "", nil, err
	}
	scratch, err := p.call.folder()
	if err != nil {
		return "", nil, err
	}
	log := &taskLog{to: p.call.log, step: "gate"}
	defer log.close()
	job := vm.Job{
		Root: g.root.File, Env: g.root.Config.Env, Command: append([]string{"/in/gate"}, g.args...),
		Inputs: []disk.Source{{At: "in/gate", Handle: files.Made(g.path)}, {At: "in/files", Mountpoint: true}},
		Disk:   maxOutput + 1<<30, MaxOutput: maxOutput, Scratch: scratch, Stdout: log, Stderr: log, Notice: p.call.log.notice,
	}
	if job.OutDir, err = p.call.folder(); err != nil {
		return "", nil, err
	}
	if len(p.Patterns) > 0 {
		job.Inputs = append(job.Inputs, disk.Source{At: "in/patterns", Data: []byte(strings.Join(p.Patterns, "\n") + "\n")})
	}
	for _, f := range held {
		job.Inputs = append(job.Inputs, disk.Source{At: "in/files/" + f.Name, Handle: files.Made(p.folder.Path(f.Name))})
	}
	if g.compares {
		if err := p.addInput(&job); err != nil {
			return "", nil, err
		}
	}
	limited, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	done, err := vm.Run(limited, plan, false, job)
	record := &receipt.Gate{Program: g.digest, Certificate: done.Certificate.Lines()}
	if err == nil && done.Exit != 0 {
		err = exitError(done)
	}
	switch cause := fault.CauseOf(err); {
	case err == nil:
		return job.OutDir, record, nil
	case cause == fault.Seal:
		return "", record, fault.Refused("the gate's VM: %s", err.Error())
	case ctx.Err() != nil || cause == fault.Host:
		return "", record, fmt.Errorf("the gate's VM: %w", err)
	case cause == fault.Timeout:
		p.holdAll(fmt.Sprintf("the gate did not finish in %v (--gate-timeout)", p.Timeout))
	default:
		p.call.log.notice("the gate failed: %v", err)
		p.holdAll(fmt.Sprintf("the gate failed (%s)", cause))
	}
	return "", record, nil
}

// candidates returns the files that a gate is to look at, and holds those that are too many.
func (p *passage) candidates(wanted func(release.File) bool) (files []release.File) {
	for i, f := range p.folder.Files {
		if !wanted(f) {
			continue
		}
		if len(files) < release.MaxExamined {
			files = append(files, f)
		} else {
			p.folder.Files[i].Held = fmt.Sprintf("a gate examines only %d files of a run", release.MaxExamined)
		}
	}
	return files
}

// screen returns the screener's verdicts. It runs even on no files, so that the receipt cannot tell.
func (p *passage) screen(ctx context.Context) ([]byte, *receipt.Gate, error) {
	files := p.candidates(func(f release.File) bool { return p.policy.Excludes(f) == "" })
	out, record, err := p.examine(ctx, p.screener, files, maxVerdicts)
	if out == "" {
		return nil, record, err
	}
	verdicts, err := os.ReadFile(filepath.Join(out, "verdicts.jsonl")) // its links all stay inside
	if err != nil {
		p.holdAll("the screener wrote no /out/verdicts.jsonl")
	}
	return verdicts, record, nil
}

// rebuild adds a new file for each original that quarantine can read.
func (p *passage) rebuild(ctx context.Context) (*receipt.Gate, error) {
	files, g := p.candidates(func(release.File) bool { return true }), p.converter
	if len(files) == 0 {
		return nil, nil
	}
	if slices.ContainsFunc(files, func(f release.File) bool { return quarantine.NeedsPDF(p.folder.Path(f.Name)) }) {
		// Without Poppler, the PDFs are held and the rest still comes out.
		if root, err := p.call.app.WithLog(p.call.log.w).images().PDF(ctx); err != nil {
			p.call.log.notice("no PDF can be rebuilt: %v", err)
		} else {
			defer root.Close()
			g.root = root
		}
	}
	out, record, err := p.examine(ctx, g, files, maxPixels)
	for i, f := range files { // they are the first of the folder's
		if out == "" {
			p.folder.Files[i].Held = "the quarantine VM failed, or passed its time limit (--gate-timeout)"
			continue
		}
		var extension string
		rebuilt, cause := p.folder.Hold(f.Origin, func(w io.Writer) (err error) {
			extension, err = quarantine.Rebuild(ctx, out, f.Name, w)
			return err
		})
		if cause != nil {
			p.folder.Files[i].Held = cause.Error()
		} else {
			rebuilt.RebuiltFrom, rebuilt.Extension = f.Name, extension
		}
	}
	return record, errors.Join(err, ctx.Err())
}
