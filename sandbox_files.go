package cordon

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/keeper"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/worktree"
)

// CopyIn copies a file or folder of this machine to target in the sandbox or, if that is a folder, into
// it. A source that ends in "/." is a folder's content. What looks like a secret needs a pattern in include.
func (s *Sandbox) CopyIn(ctx context.Context, source, target string, include, exclude []string) error {
	filter, kind := files.Filter{Anywhere: true, Include: include, Exclude: exclude, Notice: s.host.Events.Notice}, value.File
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		kind = value.Dir
	}
	handle, err := filter.Admit(kind, "", source)
	if err := cmp.Or(filter.Check(), err); err != nil {
		return err
	}
	return s.visit(ctx, func(k keeper.Client) error {
		conn, err := k.Call(wire.Put)
		if err != nil {
			return err
		}
		return vm.Put(ctx, conn, filter, files.Handle(handle), target, baseName(filepath.ToSlash(source)))
	})
}

// baseName returns what a copy is called in a folder, which is "." for a folder's content.
func baseName(source string) string {
	if name := path.Base(source); name != "/" && name != ".." {
		return name
	}
	return "."
}

// CopyOut is the reverse of CopyIn, under the rules of Options.Out: nothing is replaced. It returns where the copy is.
func (s *Sandbox) CopyOut(ctx context.Context, source, target string) (copied string, err error) {
	out, name, kind := files.Out{Dir: target, Filter: files.Filter{Times: true, Notice: s.host.Events.Notice}}, baseName(source), value.File
	if info, err := os.Stat(target); name == "." {
		name, kind = "content", value.Dir
	} else if (err != nil || !info.IsDir()) && !strings.HasSuffix(filepath.ToSlash(target), "/") {
		out.Dir, name = filepath.Dir(target), filepath.Base(target)
	}
	if target == "" || !filename.Host.Holds(name) {
		return "", fault.Invalid("%q cannot be the name of a copy here", target)
	}
	r, err := s.keeper.Folder.Read()
	if err := cmp.Or(err, out.Check()); err != nil {
		return "", err
	}
	err = s.visit(ctx, func(k keeper.Client) error {
		return s.fetching(r, func(job vm.Job) error {
			conn, err := k.Call(wire.Get)
			if err != nil {
				return err
			}
			fetched, err := vm.Get(ctx, conn, job, source, name)
			if err != nil {
				return err
			}
			handle, _ := json.Marshal(files.Made(fetched)) // a string always encodes
			where, err := out.Deliver(ctx, &value.Type{Kind: kind}, handle)
			return cmp.Or(err, json.Unmarshal(where, &copied))
		})
	})
	return copied, err
}

// fetching gives do a job with scratch space, and the limit on what may come from the sandbox at once.
func (s *Sandbox) fetching(r *lasting.Record, do func(vm.Job) error) error {
	scratch, err := store.NewScratch(s.host.Scratch())
	if err != nil {
		return err
	}
	defer scratch.Close()
	return do(vm.Job{Scratch: scratch.Dir, MaxOutput: r.Settings.Disk + vm.InputSize(s.keeper.Folder.Dir), Notice: s.host.Events.Notice})
}

type (
	// Changes are what a sandbox has changed in its work folder. They have a Summary,
	// and can be shown by WritePatch, WriteStat and Display. Close them.
	Changes = worktree.Changes
	// A ChangeSummary counts them.
	ChangeSummary = worktree.Summary
	// A Branch says what Sandbox.Branch made.
	Branch = worktree.Branch
)

// Changes returns what the sandbox has changed since it was created, or since the last Apply.
func (s *Sandbox) Changes(ctx context.Context) (c *Changes, err error) {
	err = s.work(ctx, func(work *worktree.Lasting, r worktree.Report) (err error) {
		c, err = work.Review(ctx, r, s.host.Events.Notice)
		return err
	})
	return c, err
}

// Apply writes to the work folder, all or nothing, what Changes last returned. If it has
// not been called since the last Apply or Branch, Apply writes the changes as they are now.
func (s *Sandbox) Apply(ctx context.Context) (summary ChangeSummary, err error) {
	err = s.work(ctx, func(work *worktree.Lasting, r worktree.Report) (err error) {
		summary, err = work.Apply(ctx, r, s.host.Events.Notice)
		return err
	})
	return summary, err
}

// Branch adds the sandbox's commits, chosen as for Apply, as a new branch of the work folder's repository.
func (s *Sandbox) Branch(ctx context.Context, name string) (b Branch, err error) {
	err = s.work(ctx, func(work *worktree.Lasting, r worktree.Report) (err error) {
		b, err = work.Branch(ctx, r, name, s.host.Events.Notice)
		return err
	})
	return b, err
}

func (s *Sandbox) work(ctx context.Context, do func(*worktree.Lasting, worktree.Report) error) error {
	r, err := s.keeper.Folder.Read()
	if err != nil {
		return err
	}
	if r.Settings.Work == "" {
		return fault.Invalid("the sandbox %s was created without --work, so it has no changes; copy files from it with cordon sandbox cp", s.Name())
	}
	return s.visit(ctx, func(k keeper.Client) error { return s.report(ctx, k, r, do) })
}

// report gives do the working copy, and the guest's account of what it has done to that.
func (s *Sandbox) report(ctx context.Context, k keeper.Client, r *lasting.Record, do func(*worktree.Lasting, worktree.Report) error) error {
	work, err := s.host.Changes.Lasting(s.Name(), k.Folder.Work())
	if err != nil {
		return err
	}
	defer work.Close()
	return s.fetching(r, func(job vm.Job) error {
		conn, err := k.Call(wire.Changes)
		if err != nil {
			return err
		}
		job.WorkOut, job.GitOut = filepath.Join(job.Scratch, "work"), filepath.Join(job.Scratch, "git")
		done, err := vm.Changes(ctx, conn, job, work.Ignores)
		if err != nil {
			return err
		}
		return do(work, worktree.Report{Changed: job.WorkOut, Git: job.GitOut, Deleted: done.Deleted})
	})
}
