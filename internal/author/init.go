package author

import (
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/task"
)

// starters has a folder for each language. The suffix .tmpl hides its files from Go's tools.
//
//go:embed all:starter
var starters embed.FS

// Init writes a small project, in "go" or "js", into dir, which it creates if
// need be. If any of the project's files exists already, it writes nothing.
func Init(dir, language string) error {
	if language != "go" && language != "js" {
		return fault.Invalid("there is no starter project in %q: use --lang go or --lang js", language)
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	files, err := starter(language, projectName(filepath.Base(abs)))
	if err != nil {
		return err
	}
	if language == "go" {
		if err := addTaskPackage(files); err != nil {
			return err
		}
	}
	return create(dir, files)
}

var nameWord = regexp.MustCompile(`[a-z][a-z0-9]*`)

// projectName makes of a folder's name one that suits a contract, a module and a file.
func projectName(folder string) string {
	const longest = 64
	name := strings.Join(nameWord.FindAllString(strings.ToLower(folder), -1), "-")
	if name == "" || len(name) > longest {
		return "hello"
	}
	return name
}

// starter returns a language's files by their slash-separated paths.
func starter(language, name string) (map[string]string, error) {
	root := "starter/" + language
	files := map[string]string{}
	err := fs.WalkDir(starters, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := starters.ReadFile(path)
		files[strings.TrimSuffix(path[len(root)+1:], ".tmpl")] = strings.ReplaceAll(string(content), "{{name}}", name)
		return err
	})
	return files, err
}

func addTaskPackage(files map[string]string) error {
	names, err := fs.Glob(task.Source, "*.go")
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == "source.go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		content, err := task.Source.ReadFile(name)
		if err != nil {
			return err
		}
		files["task/"+name] = string(content)
	}
	return nil
}

// create writes all of the files or none.
func create(dir string, files map[string]string) (err error) {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fault.Invalid("%s already exists: name a new folder, as in `cordon init hello`", text.Escape(path))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fault.Invalid("cannot start a project in %s: %w", text.Escape(dir), errors.Unwrap(err))
		}
	}
	var made []string
	defer func() {
		if err != nil {
			for _, path := range made {
				err = errors.Join(err, os.Remove(path))
			}
		}
	}()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		made = append(made, path)
		_, err = f.WriteString(files[name])
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
