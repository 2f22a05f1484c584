package author

import (
	"embed"
	"io/fs"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/task"
)

// starters holds the templates. The suffix .tmpl hides them from Go's tools.
//
//	LANGUAGE/        a new project
//	add/LANGUAGE/    a further task
//	tools/LANGUAGE/  what all the tasks of a language share
//	make/            parts of a Makefile: LANGUAGE.mk for a task, LANGUAGE-tools.mk once
//
//go:embed all:starter
var starters embed.FS

// A language is what the templates need beside their files.
type language struct {
	name    string
	inputs  string // the variable that its shared rules define, if it has any
	ignored string // lines for .gitignore
	entry   string // further lines for its task in cordon.toml
}

func findLanguage(name string) (language, error) {
	for _, l := range []language{
		{name: "go"},
		{name: "js", inputs: "JS_INPUTS", ignored: "/node_modules/\n"},
		{name: "python", inputs: "PYTHON_INPUTS", ignored: "/.tasks-venv/\n__pycache__/\n", entry: "export = \"run\"\n"},
	} {
		if l.name == name {
			return l, nil
		}
	}
	return language{}, fault.Invalid("there is no template in %q: use --lang go, --lang js or --lang python", name)
}

// A template fills in the names of a project, its Go module and a task.
type template struct{ *strings.Replacer }

func newTemplate(project, module, task string) template {
	return template{strings.NewReplacer("{{name}}", project, "{{module}}", module, "{{task}}", task, "{{snake}}", strings.ReplaceAll(task, "-", "_"))}
}

// file panics if there is no such template, which is a bug.
func (t template) file(path string) string {
	content, err := starters.ReadFile("starter/" + path)
	if err != nil {
		panic(err)
	}
	return t.Replace(string(content))
}

// folder returns the files under root, by their slash-separated paths.
func (t template) folder(root string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(starters, "starter/"+root, func(path string, entry fs.DirEntry, _ error) error { // embedded files cannot fail
		if path = strings.TrimPrefix(path, "starter/"); !entry.IsDir() {
			files[t.Replace(strings.TrimSuffix(path[len(root)+1:], ".tmpl"))] = t.file(path)
		}
		return nil
	})
	return files
}

// tools returns the files that all the tasks of a language share.
func (t template) tools(l language) map[string]string {
	files := t.folder("tools/" + l.name)
	if l.name == "go" {
		entries, _ := task.Source.ReadDir(".") // embedded files cannot fail
		for _, entry := range entries {
			if name := entry.Name(); name != "source.go" && !strings.HasSuffix(name, "_test.go") {
				content, _ := task.Source.ReadFile(name)
				files["task/"+name] = string(content)
			}
		}
	}
	return files
}

// rules returns what a Makefile lacks to compile the task.
func (t template) rules(l language, makefile string) string {
	if l.name == "go" && strings.Contains(makefile, "$(wildcard tasks/*/)") { // as in the Go starter
		return ""
	}
	rules := "\n" + t.file("make/"+l.name+".mk")
	if !strings.Contains(makefile, l.inputs) {
		rules = "\n" + t.file("make/"+l.name+"-tools.mk") + rules
	}
	return rules
}
