package author

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/cordon/internal/fault"
)

// Init writes a small project, in "go", "js" or "python", into dir, which it creates
// if need be. If any of the project's files exists already, it writes nothing.
func Init(dir, language string) error {
	l, err := findLanguage(language)
	if err != nil {
		return err
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	t := newTemplate(projectName(filepath.Base(abs)), "", "greet")
	files := t.folder(l.name)
	maps.Copy(files, t.tools(l))
	files["Makefile"] += t.rules(l, files["Makefile"])
	files[".gitignore"] += l.ignored
	if l.name == "python" {
		files["python/requirements.txt"] += "inflection==0.5.1\n"
	}
	err = (&change{dir: dir}).apply(files, nil, func() error { return nil })
	if errors.Is(err, fs.ErrExist) {
		return fault.Invalid("%w: name a new folder, as in `cordon init hello`", err)
	}
	return err
}

const longestName = 64

var nameWord = regexp.MustCompile(`[a-z][a-z0-9]*`)

// projectName makes of a folder's name one that suits a contract, a module and a file.
func projectName(folder string) string {
	name := strings.Join(nameWord.FindAllString(strings.ToLower(folder), -1), "-")
	if name == "" || len(name) > longestName {
		return "hello"
	}
	return name
}
