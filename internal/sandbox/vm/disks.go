package vm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// framing is the room on the output disk beyond MaxOutput, for names and
// headers. The disk is sparse.
const framing = 64 << 20

// disks are the disks of one run.
type disks struct {
	dir      string
	all      []machine.Disk // in the order that a plan takes them
	made     []*os.File     // those in dir
	out      *os.File
	outSize  int64
	rootRoom int64 // the part of outSize that is for a saved root

	kept     []*os.File    // those of a lasting machine, which are only closed
	hostFull chan struct{} // has a value once such a machine has had its spare room
}

func (d *disks) machineDir() string { return filepath.Join(d.dir, "machine") }

// make packs the inputs, formats the scratch disk and writes the job.
func (d *disks) make(ctx context.Context, job *Job, stream bool) error {
	if err := job.check(stream); err != nil {
		return err
	}
	if job.SaveRoot != nil {
		image, err := job.Root.Stat()
		if err != nil {
			return err
		}
		// A tar can spend more on a small file than a disk does.
		d.rootRoom = 2 * (image.Size() + max(job.Disk, 0))
	}
	order := job.order(stream)
	sources := slices.Clone(job.Inputs)
	if order.Work {
		order.Dir = cmp.Or(job.Dir, "/work")
		sources = append(sources, disk.Source{At: "work", Handle: job.Work})
	}
	var data []machine.Disk
	for i, m := range job.Data {
		name := strings.TrimPrefix(strings.TrimPrefix(m.At, "/"), "in/")
		order.Data = append(order.Data, name)
		sources = append(sources, disk.Source{At: "in/" + name, Mountpoint: true})
		data = append(data, machine.Disk{Name: wire.DataDisk + strconv.Itoa(i), File: m.File})
	}
	if _, err := order.Encode(); err != nil { // before the slow work
		return fault.Invalid("%w", err)
	}

	if err := os.Mkdir(d.machineDir(), 0o700); err != nil {
		return err
	}
	var jobDisk machine.File
	var err1, err2 error
	jobDisk.File, err1 = d.create(wire.JobDisk)
	d.out, err2 = d.create(wire.OutDisk)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	open := d.fresh
	if job.Lasting != nil {
		open = d.lasting
	}
	in, scratch, err := open(ctx, job, sources)
	if err != nil {
		return err
	}
	if job.Salvage && order.Changes { // a folder that is renamed takes none of the disk, and all comes back
		packed, err := in.Stat()
		if err != nil {
			return err
		}
		job.MaxOutput = min(job.MaxOutput+packed.Size(), maxOutput)
	}
	if job.Salvage {
		order.Salvage = job.MaxOutput
	}
	d.outSize = (min(job.MaxOutput+d.rootRoom, maxOutput) + framing) &^ (wire.Block - 1)
	order.OutSize = d.outSize
	if err := disk.Blank(d.out, d.outSize); err != nil {
		return err
	}
	described := append([]machine.Disk{
		{Name: wire.RootDisk, File: job.Root},
		{Name: wire.InDisk, File: in},
		scratch,
		{Name: wire.OutDisk, File: machine.File{File: d.out}, Writable: true},
	}, data...)
	if order.Marks, err = markDisks(described); err != nil {
		return err
	}
	if jobDisk.Digest, err = writeJob(jobDisk.File, order); err != nil {
		return fmt.Errorf("writing the job disk: %w", err)
	}
	d.all = append([]machine.Disk{{Name: wire.JobDisk, File: jobDisk}}, described...)
	return nil
}

// order returns what the guest must know of j, but for its disks.
func (j *Job) order(stream bool) wire.Job {
	order := wire.Job{
		Stream: stream, Stdin: j.Stdin != nil, Collect: j.OutDir != "", Lasting: j.Lasting != nil,
		Inputs: len(j.Inputs)+len(j.Data) > 0 || j.Lasting != nil, Grace: min(j.Linger/4, 10*time.Second),
		Work: j.Work != "", Changes: j.WorkOut != "", SaveRoot: j.SaveRoot != nil, Sinkhole: j.Sinkhole,
		User: j.User, Dir: j.Dir, Command: j.Command, Env: j.Env, SaveLayer: j.SaveLayer,
	}
	if j.Terminal != nil {
		order.Terminal, order.Size = true, wire.Size(j.Terminal.Size)
	}
	if j.Egress != nil {
		order.Egress, order.Tunnel = true, j.Egress.Guest()
	}
	return order
}

func (d *disks) create(name string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(d.dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		d.made = append(d.made, f)
	}
	return f, err
}

// fresh packs an input disk and formats a scratch disk, for this run alone.
func (d *disks) fresh(ctx context.Context, job *Job, sources []disk.Source) (in machine.File, scratch machine.Disk, err error) {
	scratch = machine.Disk{Name: wire.ScratchDisk, Writable: true}
	if in.File, err = d.create(wire.InDisk); err == nil {
		scratch.File.File, err = d.create(wire.ScratchDisk)
	}
	if err == nil {
		in.Digest, err = disk.PackInput(ctx, in.File, job.Filter, sources)
	}
	if err == nil {
		err = disk.FormatScratch(scratch.File.File, job.Disk)
	}
	return in, scratch, err
}

// writeJob comes last, so that the time is as fresh as it can be.
func writeJob(f *os.File, order wire.Job) (digest.Digest, error) {
	order.Time = time.Now()
	rand.Read(order.Seed[:])
	content, err := order.Encode()
	if err != nil {
		return "", err
	}
	_, err = f.Write(content)
	return digest.Of(content), err
}

// discard deletes all that the run made, except keep. What cannot be deleted
// goes with the caller's scratch folder.
func (d *disks) discard(keep *os.File) {
	if d.dir == "" {
		return
	}
	d.made = slices.DeleteFunc(d.made, func(f *os.File) bool {
		if f != keep {
			f.Close()
			os.Remove(f.Name())
		}
		return f != keep
	})
	for _, f := range d.kept {
		f.Close()
	}
	os.RemoveAll(d.machineDir())
}

func (j *Job) check(stream bool) error {
	switch {
	case len(j.Command) == 0:
		return fault.Invalid("there is no command to run")
	case j.Stdin != nil && !stream:
		return fault.Invalid("a VM with no live channel has no stdin: give its input as a file")
	case j.Terminal != nil && !stream:
		return fault.Invalid("a VM with no live channel has no terminal")
	case j.Egress != nil && !stream:
		return fault.Invalid("a VM with no live channel can reach no host")
	case j.Lasting != nil && !stream:
		return fault.Invalid("a VM with no live channel cannot be a sandbox")
	case j.Sinkhole && stream:
		return fault.Invalid("a VM with a live channel has no sinkhole")
	case j.MaxOutput < 0 || j.MaxOutput > maxOutput:
		return fault.Invalid("a VM's output can be capped at no more than 1 TiB")
	case j.WorkOut != "" && j.Work == "":
		return errors.New("the job asks for changes, and has no working copy")
	case j.Scratch == "":
		return errors.New("the job has no scratch folder")
	case j.Work != "":
		if info, err := os.Stat(j.Work.Path()); err != nil || !info.IsDir() {
			return fault.Invalid("the working copy %s is not a folder", j.Work.Path())
		}
	}
	return nil
}

const maxOutput = 1 << 40
