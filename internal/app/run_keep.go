package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/worktree"
)

// prepare copies the work folder, and makes room for what will come back.
func (cmd *command) prepare(ctx context.Context, c *call) error {
	c.filter.Times = true // for make
	if cmd.Work == "" && cmd.SaveImage == "" {
		return nil
	}
	dir, err := c.folder()
	if err != nil {
		return err
	}
	if cmd.SaveImage != "" {
		if err := image.CheckName(cmd.SaveImage); err != nil {
			return err
		}
		if cmd.root, err = os.Create(filepath.Join(dir, "root.tar")); err != nil {
			return err
		}
	}
	if cmd.Work != "" {
		if cmd.workOut, err = c.folder(); err != nil {
			return err
		}
		// Or the guest could be given a folder that is half applied.
		if err := c.app.Changes().Recover(c.log.notice); err != nil {
			c.log.notice("warning: %v", err)
		}
		if cmd.stage, err = worktree.Copy(ctx, cmd.Work, c.filter, filepath.Join(dir, "work")); err != nil {
			return err
		}
		cmd.working, err = c.app.Changes().Begin(c.id(), cmd.stage)
	}
	return err
}

// close ends what prepare began.
func (cmd *command) close() {
	cmd.root.Close()
	if cmd.working != nil {
		cmd.working.Close()
	}
}

// collect keeps the command's changes, its output and its root. One of them
// failing does not lose the others.
func (cmd *command) collect(ctx context.Context, c *call, out files.Out, succeeded bool) (err error) {
	if cmd.stage != nil {
		err = cmd.saveChanges(ctx, c)
	}
	if cmd.job.OutDir != "" {
		out.Filter.Times = true
		handle, _ := json.Marshal(files.Made(cmd.job.OutDir))
		_, problem := out.Deliver(ctx, dirType, value.Value(handle))
		err = errors.Join(err, c.rescue(problem, cmd.job.OutDir, "-out", "the files"))
	}
	if cmd.root != nil && succeeded {
		err = errors.Join(err, cmd.saveImage(ctx, c))
	} else if cmd.root != nil {
		c.log.notice("the image %s was not saved, because the command did not succeed", cmd.SaveImage)
	}
	return err
}

func (cmd *command) saveChanges(ctx context.Context, c *call) error {
	summary, err := c.app.Changes().Save(ctx, c.id(), cmd.stage, cmd.workOut, cmd.done.Deleted, c.log.notice)
	if err != nil {
		return cmd.rescueDeleted(c, c.rescue(err, cmd.workOut, "-work", "the new and changed files"))
	}
	if !summary.Empty() {
		c.log.notice("%v", summary)
		c.log.notice("nothing in %s has changed yet: see cordon changes %s, then cordon apply %[2]s", cmd.Work, summary.Run)
	}
	return nil
}

// rescuePartial adds to failure where the files are that came back before it. Such
// changes are not kept to be applied, since a deletion may lack its new file.
func (cmd *command) rescuePartial(c *call, failure error) error {
	if cmd.job.OutDir != "" {
		failure = c.rescue(failure, cmd.job.OutDir, "-out", "the files of /out that fitted")
	}
	if cmd.stage != nil {
		failure = cmd.rescueDeleted(c, c.rescue(failure, cmd.workOut, "-work", "the new and changed files that fitted"))
	}
	return failure
}

// rescueDeleted adds to failure where the list of deleted files is. If there is
// no room even for that, the caller is told each name.
func (cmd *command) rescueDeleted(c *call, failure error) error {
	if failure == nil || len(cmd.done.Deleted) == 0 {
		return failure
	}
	_ = os.RemoveAll(cmd.stage.Dir) // to make room
	var list strings.Builder
	for _, name := range cmd.done.Deleted {
		list.WriteString(text.Escape(name) + "\n")
	}
	kept := filepath.Join(c.app.scratchDir(), "unsaved-"+c.id()+"-deleted")
	if store.WriteFile(kept, 0o600, []byte(list.String())) == nil {
		return fmt.Errorf("%w; the files that it deleted (%s) are listed in %s", failure, files.Some(cmd.done.Deleted), kept)
	}
	return fmt.Errorf("%w; it deleted %s", failure, text.List(cmd.done.Deleted))
}

func (cmd *command) saveImage(ctx context.Context, c *call) error {
	var settings image.Settings // those of the image that it started from, and never -e
	for _, root := range c.disks.roots {
		settings = root.Config
	}
	if _, err := cmd.root.Seek(0, io.SeekStart); err != nil {
		return err
	}
	saved, err := c.app.images().ImportTar(ctx, cmd.SaveImage, cmd.root, settings)
	if err == nil {
		c.app.routine(c.log)("saved the image %s (%s)", cmd.SaveImage, saved.Short())
	}
	return err
}
