// Package author turns an author's project, cordon.toml with its WIT and
// binaries, into a bundle. It never runs for a caller.
//
// It only translates. What makes a contract valid is decided by package
// contract, which checks the same again when the bundle is loaded.
package author

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/wit"
)

const (
	manifestName = "cordon.toml"
	maxManifest  = 8 << 20
	// maxParts bounds what a few lines can expand to. A part, which is a type
	// or an argument, takes more than 8 bytes of an encoded contract.
	maxParts = contract.MaxEncoded / 8
)

// Tools are the jobs of a build that need a sandbox, a registry or a terminal.
type Tools struct {
	// Wasm validates a module, given as a binary or as UTF-8 text, and returns its binary.
	Wasm func(ctx context.Context, source []byte) (binary []byte, err error)
	// Export returns the full name and the type of a component's function. An empty name stands for its only one.
	Export func(ctx context.Context, binary []byte, name string) (string, value.Func, error)
	// Image returns the [REPOSITORY@]DIGEST of an image, named as in cordon.toml.
	Image func(ctx context.Context, name string) (string, error)
	// Notice, if set, is told what is left out of a task's files.
	Notice func(format string, args ...any)
	// Confined refuses a project that names any file outside its folder, or links to one.
	Confined bool
}

type builder struct {
	manifest
	tools   Tools
	api     *wit.API
	spec    contract.Spec
	blobs   map[digest.Digest][]byte
	modules map[string]digest.Digest // by path
	exports map[exportKey]export
	parts   int
}

// Build makes the bundle of the project in dir. A flaw in the project is a
// fault.ErrInvalid that starts with its file and line.
func Build(ctx context.Context, dir string, tools Tools) (*bundle.Bundle, error) {
	b := builder{
		manifest: manifest{file: filepath.Join(dir, manifestName)},
		tools:    tools,
		blobs:    map[digest.Digest][]byte{},
		modules:  map[string]digest.Digest{},
		exports:  map[exportKey]export{},
	}
	root, err := b.read()
	if err != nil {
		return nil, err
	}
	b.project(ctx, root)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if b.err != nil {
		return nil, b.err
	}
	c, err := contract.New(b.spec)
	if err == nil {
		err = checkVMServices(c)
	}
	if err != nil {
		if flaw, ok := errors.AsType[*contract.Error](err); ok {
			root = root.nearest(flaw.Key)
		}
		b.failAt(root.line, err)
		return nil, b.err
	}
	return bundle.New(c, b.blobs)
}

func (b *builder) read() (*node, error) {
	if dir := filepath.Dir(b.file); checkRegular(dir) == nil {
		return nil, fault.Invalid("%s is a file: name the folder that holds %s", dir, manifestName)
	}
	if err := checkRegular(b.file); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Invalid("%s does not exist: name a project's folder, or start one with `cordon init`", b.file)
	} else if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	if err := b.confine(b.file); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	data, err := text.ReadFile(b.file, maxManifest)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	root, line, err := parseTOML(data)
	if err != nil {
		b.failAt(line, err)
	}
	return root, b.err
}

// checkRegular refuses folders, devices and pipes, which could block a reader for ever.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", text.Escape(path))
	}
	return err
}

func (b *builder) project(ctx context.Context, root *node) {
	top := b.settings(root, "name", "version", "description", "wit", "parallel", "services", "tasks", "stores", "functions")
	b.spec = contract.Spec{Name: b.text(b.need(root, "name", "shipping"))}
	b.spec.Parallel = b.is(top["parallel"], unstable.Bool, "true or false") && top["parallel"].text == "true"
	b.spec.Version, b.spec.Description = b.text(top["version"]), b.text(top["description"])
	b.loadWIT(b.need(root, "wit", "api.wit"))
	b.spec.Services = each(b, top["services"], b.service)
	b.spec.Tasks = each(b, top["tasks"], func(n *node) contract.Task { return b.task(ctx, n) })
	b.spec.Stores = each(b, top["stores"], b.store)
	b.spec.Functions = each(b, top["functions"], b.function)
	b.spec.Format = b.spec.NeededFormat()
}

// each translates the entries of a table, and stops at the first flaw.
func each[T any](b *builder, table *node, translate func(*node) T) map[string]T {
	all := map[string]T{}
	for _, n := range b.entries(table) {
		if all[n.name] = translate(n); b.err != nil {
			break
		}
	}
	return all
}

func (b *builder) loadWIT(n *node) {
	path := b.path(n)
	if err := b.confineWIT(path); err != nil {
		b.fail(n, "%w", err)
	}
	if b.err != nil {
		return
	}
	var err error
	b.api, err = wit.Load(path)
	if flaw, ok := errors.AsType[*fs.PathError](err); ok {
		b.fail(n, "cannot read %s: %w", text.Escape(flaw.Path), flaw.Err)
	} else if err != nil {
		b.err = fault.Invalid("%w", err)
	}
}

// signature returns the type of the WIT function that n calls for.
func (b *builder) signature(n *node, name string) value.Func {
	if b.err != nil {
		return value.Func{}
	}
	f, err := b.api.Func(name)
	if err != nil {
		b.fail(n, "%w", err)
	}
	b.grow(n, countParts(f.Input())+countParts(f.Result))
	return f
}

func countParts(t *value.Type) int {
	if t == nil {
		return 0
	}
	n := 1 + countParts(t.Elem)
	for _, f := range t.Fields {
		n += max(1, countParts(f.Type))
	}
	return n
}

func (b *builder) grow(n *node, parts int) {
	if b.parts += parts; b.parts > maxParts {
		b.fail(n, "with its types and arguments written out, the contract passes the limit of %s", text.Size(contract.MaxEncoded))
	}
}

func (b *builder) service(n *node) contract.Service {
	keys := b.settings(n, "url", "methods", "secrets")
	url := b.need(n, "url", "https://api.example.com/v1")
	parsed, err := policy.ParseService(b.text(url))
	if err != nil {
		b.fail(url, "%w", err)
		return contract.Service{}
	}
	methods := b.set(keys["methods"])
	if keys["methods"] != nil && len(methods) == 0 {
		b.fail(keys["methods"], "methods is empty: list some, or remove the line to allow any")
	}
	for i, method := range methods {
		methods[i] = strings.ToUpper(method)
	}
	slices.Sort(methods)
	return contract.Service{URL: parsed.String(), Methods: slices.Compact(methods), Secrets: b.set(keys["secrets"])}
}
