package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// collect keeps the command's changes, its output and its root. One of them
// failing does not lose the others.
func (c *Command) collect(ctx context.Context, x *execution, pass release.Pass, succeeded bool) (err error) {
	if c.stage != nil {
		err = c.saveChanges(ctx, x)
	}
	if c.job.OutDir != "" {
		handle, _ := json.Marshal(files.Made(c.job.OutDir))
		_, problem := pass.Deliver(ctx, x.out(), &value.Type{Kind: value.Dir}, value.Value(handle))
		err = errors.Join(err, x.rescue(problem, c.job.OutDir, "-out", "the files"))
	}
	if c.root != nil && succeeded {
		err = errors.Join(err, c.saveImage(ctx, x))
	} else if c.root != nil {
		x.events.Notice("the image %s was not saved, because the command did not succeed", c.SaveImage)
	}
	return err
}

func (c *Command) saveChanges(ctx context.Context, x *execution) error {
	summary, err := x.Host.Changes.Save(ctx, x.id, c.stage, c.workOut, c.gitOut, c.done.Deleted, x.events.Notice)
	if err != nil {
		return c.rescueDeleted(x, x.rescue(err, c.workOut, "-work", "the new and changed files"))
	}
	if !summary.Empty() {
		x.events.Notice("%v", summary)
		x.events.Notice("nothing in %s has changed yet: see cordon changes %s, then cordon apply %[2]s", c.Work, summary.Run)
	}
	return nil
}

// rescuePartial adds to failure where the files are that came back before it. Such
// changes are not kept to be applied, since a deletion may lack its new file.
func (c *Command) rescuePartial(x *execution, failure error) error {
	failure = x.rescue(failure, c.job.OutDir, "-out", "the files of /out that fitted")
	return c.rescueDeleted(x, x.rescue(failure, c.workOut, "-work", "the new and changed files that fitted"))
}

// rescueDeleted adds to failure where the list of deleted files is. If there is
// no room even for that, the caller is told each name.
func (c *Command) rescueDeleted(x *execution, failure error) error {
	if len(c.done.Deleted) == 0 { // as it is without a work folder
		return failure
	}
	_ = os.RemoveAll(c.stage.Dir) // to make room
	var list strings.Builder
	for _, name := range c.done.Deleted {
		list.WriteString(text.Escape(name) + "\n")
	}
	kept := x.unsaved("-deleted")
	if store.WriteFile(kept, 0o600, []byte(list.String())) == nil {
		return fmt.Errorf("%w; the files that it deleted (%s) are listed in %s", failure, files.Some(c.done.Deleted), kept)
	}
	return fmt.Errorf("%w; it deleted %s", failure, text.List(c.done.Deleted))
}

func (c *Command) saveImage(ctx context.Context, x *execution) error {
	base, err := x.space.Root(ctx, x.steps[0].Task.ImageDigest())
	if err != nil {
		return err
	}
	if _, err := c.root.Seek(0, io.SeekStart); err != nil {
		return err
	}
	saved, err := c.base.Save(ctx, c.SaveImage, c.root, base.Config) // and never what Env set
	if err == nil {
		x.events.Routine("saved the image %s (%s)", c.SaveImage, saved.Short())
	}
	return err
}
