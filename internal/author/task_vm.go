package author

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

// isVM reports whether a task is meant to run in a VM, even if it lacks its command.
func isVM(n *node) bool {
	return n.fields["command"] != nil || n.fields["wasm"] == nil && (n.fields["image"] != nil || n.fields["files"] != nil)
}

func (b *builder) vmTask(ctx context.Context, n *node) contract.Task {
	if wasm := n.fields["wasm"]; wasm != nil {
		b.fail(wasm, "a task has either wasm or a command, not both")
	}
	keys := b.settings(n, "command", "image", "files", "cpus", "disk", "tier", "signature", "services", "timeout", "memory", "max-requests", "max-output")
	t := contract.Task{Kind: contract.VM, Command: b.command(n), Services: b.set(keys["services"])}
	t.Limits = b.limits(keys, contract.DefaultLimits(t.Kind, len(t.Services) > 0))
	t.CPUs = int(max(0, min(b.count(keys["cpus"], contract.DefaultCPUs), 1<<16))) // package contract has the range
	t.Disk = b.size(keys["disk"], contract.DefaultDisk)
	tier := b.count(keys["tier"], int64(min(len(t.Services), 1)))
	if tier < 0 || tier > 3 {
		b.fail(keys["tier"], "tier must be 0, 1, 2 or 3")
	}
	t.Tier = policy.Tier(tier)
	if signature := keys["signature"]; signature != nil {
		t.Type = b.signature(signature, b.text(signature))
	} else {
		t.Type = b.signature(n, n.name)
	}
	t.Files = b.files(ctx, keys["files"])
	if name := b.text(keys["image"]); name != "" && b.err == nil {
		var err error
		if t.Image, err = b.tools.Image(ctx, name); err != nil {
			b.fail(keys["image"], "%w", err)
		}
	}
	return t
}

func (b *builder) command(task *node) []string {
	const example = `["python3", "/task/main.py"]`
	n := task.fields["command"]
	if n == nil {
		b.fail(task, "command is missing: add a line such as command = %s", example)
	}
	if !b.is(n, unstable.Array, "a list of words, such as "+example) {
		return nil
	}
	return b.texts(n)
}

// files adds the folder that n names to the blobs, as a tar that depends only
// on names, content, links and executable bits.
func (b *builder) files(ctx context.Context, n *node) digest.Digest {
	dir := b.path(n)
	if n == nil || b.err != nil {
		return ""
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		b.fail(n, "%s is not a folder: files names the folder that the task sees at /task", text.Escape(dir))
		return ""
	}
	var blob bytes.Buffer
	w := tar.NewWriter(&blob)
	// A bundle built into the folder must not end up in the next one.
	filter := files.Filter{Exclude: []string{"*.cordon", ".git"}}
	var size int64
	err := filter.Walk(ctx, files.Given(dir), func(e files.Entry) error {
		const block = 512 // of a tar: one for the header, and whole ones for the content
		if size += block + (e.Size+block-1)/block*block; size > bundle.MaxBlob {
			return fmt.Errorf("it is larger than the limit of %s: put large files in the image", text.Size(bundle.MaxBlob))
		}
		return nil
	})
	if filter.Notice = b.tools.Notice; err == nil {
		err = filter.Walk(ctx, files.Given(dir), func(e files.Entry) error { return addFile(w, e) })
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		b.fail(n, "%s: %w", text.Escape(dir), err)
		return ""
	}
	d := digest.Of(blob.Bytes())
	b.blobs[d] = blob.Bytes()
	return d
}

func addFile(w *tar.Writer, e files.Entry) error {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: e.Name, Mode: int64(e.Mode.Perm()), Size: e.Size, Linkname: e.Link, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
	switch e.Mode.Type() {
	case fs.ModeDir:
		h.Typeflag, h.Name = tar.TypeDir, e.Name+"/"
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
	}
	if err := w.WriteHeader(h); err != nil || h.Typeflag != tar.TypeReg {
		return err
	}
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyN(w, f, e.Size)
	return err
}

// checkVMServices refuses a service that its VM could not reach. A bundle with
// one still opens, so the contract's own checks leave this out.
func checkVMServices(c *contract.Contract) error {
	for _, f := range c.Funcs() {
		for _, step := range f.Steps {
			for _, service := range step.Services {
				if err := service.Parsed.CheckForVM(); err != nil && step.Task.Kind == contract.VM {
					return &contract.Error{Key: []string{"services", service.Name, "url"}, Err: err}
				}
			}
		}
	}
	return nil
}
