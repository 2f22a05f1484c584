package author

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/wit"
)

// A contract may have no unused task, so a new one comes with a function that calls it.
const (
	addedTables = `
[tasks.{{task}}]
wasm = "bin/{{task}}.wasm"
%s
# This calls the task alone. Remove it once another function has a step for the task.
[functions.{{task}}]
returns = "answer"

[functions.{{task}}.steps.answer]
task = "{{task}}"
args.name = "name"
`
	addedInterface = `
interface {{task}}-task {
  %s: func(name: string) -> string;
}
`
)

var (
	taskName   = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
	modulePath = regexp.MustCompile(`(?m)^\s*module\s+"?([^\s"]+)`)
)

// Add gives the project in dir a new task, in any language, and returns the
// files that it made for the task. It only creates files and appends to
// others, and after an error the project is as it was.
func Add(dir, name, language string) ([]string, error) {
	l, err := findLanguage(language)
	if err != nil {
		return nil, err
	}
	if len(name) > longestName || !taskName.MatchString(name) {
		return nil, fault.Invalid("%.70q cannot name a task: use lower-case words joined by hyphens, as in look-up, of at most %d characters", name, longestName)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	b := builder{manifest: manifest{file: filepath.Join(dir, manifestName)}}
	project, witPath, err := b.roomFor(name)
	if err != nil {
		return nil, err
	}
	c := &change{dir: dir}
	for _, taken := range []string{"tasks/" + name, "bin/" + name + ".wasm"} {
		if c.exists(taken) {
			return nil, fault.Invalid("%w: choose another name, or remove it", existsError(taken))
		}
	}
	makefile, err1 := c.read("Makefile")
	ignored, err2 := c.read(".gitignore")
	module, err3 := c.toolchain(l, project)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}

	t := newTemplate(project, module, name)
	created := t.folder("add/" + l.name)
	sources := slices.Sorted(maps.Keys(created))
	hasPackage := c.exists("task/task.go") // perhaps of another version, with which new files would clash
	for path, content := range t.tools(l) {
		if !c.exists(path) && (!hasPackage || !strings.HasPrefix(path, "task/")) {
			created[path] = content
		}
	}
	appended := map[string]string{manifestName: fmt.Sprintf(t.Replace(addedTables), l.entry), "Makefile": t.rules(l, makefile)}
	if strings.TrimSpace(makefile) == "" {
		appended["Makefile"] = t.file("make/base.mk") + appended["Makefile"]
	}
	for line := range strings.Lines(l.ignored) {
		if !strings.Contains(ignored, strings.Trim(line, "/\n")) {
			appended[".gitignore"] += line
		}
	}
	declaration := fmt.Sprintf(t.Replace(addedInterface), wit.Identifier(name))
	if info, err := os.Stat(witPath); err == nil && info.IsDir() {
		created[filepath.Join(witPath, name+".wit")] = declaration[1:]
	} else {
		appended[witPath] = declaration
	}
	return sources, c.apply(created, appended, func() error {
		root, err := b.read()
		if err == nil {
			b.loadWIT(root.fields["wit"])
			b.signature(root, name)
		}
		if err = cmp.Or(err, b.err); err != nil {
			return fmt.Errorf("nothing was added, since with the new task the project would not build: %w", err)
		}
		return nil
	})
}

// roomFor checks that the project can be read and does not use a name. It returns the project's own, and the path of its WIT.
func (b *builder) roomFor(name string) (project, witPath string, err error) {
	root, err := b.read()
	if err != nil {
		return "", "", err
	}
	for _, table := range []string{"tasks", "functions"} {
		if n := root.nearest([]string{table, name}); n.depth == 2 {
			b.failAt(n.line, fmt.Errorf("[%s.%s] already exists: choose another name", table, name))
		}
	}
	project = projectName(b.text(b.need(root, "name", "shipping")))
	b.loadWIT(b.need(root, "wit", "api.wit"))
	if b.err != nil {
		return "", "", b.err
	}
	if _, err := b.api.Func(name); err == nil {
		return "", "", fault.Invalid("the WIT already has a function %q: choose another name, or remove it", name)
	}
	return project, b.path(root.fields["wit"]), nil
}

// toolchain checks the file in which the project may already set up a language. For Go, it returns the module's path.
func (c *change) toolchain(l language, project string) (module string, err error) {
	switch {
	case l.name == "go" && c.exists("go.mod"):
		content, err := c.read("go.mod")
		if match := modulePath.FindStringSubmatch(content); match != nil {
			return match[1], nil
		}
		return "", cmp.Or(err, fault.Invalid("go.mod names no module: add a line such as `module example.com/%s`", project))
	case l.name == "js":
		err = c.needs("package.json", "@bytecodealliance/jco")
	case l.name == "python":
		err = c.needs("python/requirements.txt", "componentize-py")
	}
	return "example.com/" + project, err
}

// needs refuses a list of packages that lacks the compiler.
func (c *change) needs(name, compiler string) error {
	content, err := c.read(name)
	if err == nil && c.exists(name) && !strings.Contains(content, compiler) {
		return fault.Invalid("%s does not list %s: add it, at the version that `cordon init` writes in a new folder", name, compiler)
	}
	return err
}
