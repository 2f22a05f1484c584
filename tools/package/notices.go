package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([._-].*)?$`)

// writeNotices copies the licences of Go and of every package in Cordon's programs.
func writeNotices(w io.Writer) error {
	var out []byte
	for system, programs := range map[string]string{"linux": "./cmd/...", "windows": "./cmd/cordon"} {
		list := exec.Command("go", "list", "-deps", "-json=Dir,Root,Module", programs)
		list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=1", "GOOS="+system), os.Stderr
		packages, err := list.Output()
		if err != nil {
			return err
		}
		out = append(out, packages...)
	}
	files := map[string]string{} // by heading
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
		var p struct {
			Dir, Root string
			Module    *struct{ Path, Version, Dir string }
		}
		if err := packages.Decode(&p); err != nil {
			return err
		}
		owner, top := "Go", p.Root
		if p.Module != nil {
			owner, top = strings.TrimSpace(p.Module.Path+" "+p.Module.Version), p.Module.Dir
		}
		paths, err := noticesAbove(p.Dir, top)
		if err != nil {
			return err
		}
		if len(paths) == 0 {
			return fmt.Errorf("%s has no licence file", owner)
		}
		for _, path := range paths {
			files[owner+": "+strings.TrimPrefix(path, top+"/")] = path
		}
	}
	for _, heading := range slices.Sorted(maps.Keys(files)) {
		content, err := os.ReadFile(files[heading])
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "==== %s ====\n\n%s\n", heading, content); err != nil {
			return err
		}
	}
	return writeRulesNotice(w)
}

// writeRulesNotice copies the licence that heads the screen's rules, which come from Gitleaks.
func writeRulesNotice(w io.Writer) error {
	const path = "internal/guest/screen/rules.go"
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	comment := regexp.MustCompile(`(?s)\n/\*\n(.*?Copyright.*?)\*/`).FindSubmatch(source)
	if comment == nil {
		return fmt.Errorf("%s has no licence", path)
	}
	_, err = fmt.Fprintf(w, "==== Gitleaks: the screen's rules ====\n\n%s", comment[1])
	return err
}

// noticesAbove returns the licence files in dir and in its parents, up to top.
func noticesAbove(dir, top string) (paths []string, err error) {
	for ; len(dir) >= len(top); dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths, nil
}
