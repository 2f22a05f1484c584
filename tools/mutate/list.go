package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// An excuse is the kind of reason for which a mutant may survive.
type excuse string

const (
	equivalent excuse = "equivalent" // no caller can tell it from the original
	untested   excuse = "untested"   // it is a real change, which no test can bring about
)

// readList reads a package's survivors. The file has names, one to a line, and
// after each group of them an indented line with an excuse, a colon and the reason.
func readList(dir, pkg string) (map[string]excuse, error) {
	path := filepath.Join(dir, pkg+".txt")
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listed := map[string]excuse{}
	var group []string
	for i, line := range strings.Split(string(data), "\n") {
		words := strings.TrimSpace(line)
		if words == "" {
			continue
		}
		if strings.HasPrefix(line, words) {
			group = append(group, words)
			continue
		}
		kind, reason, _ := strings.Cut(words, ":")
		if group == nil || reason == "" || excuse(kind) != equivalent && excuse(kind) != untested {
			return nil, fmt.Errorf(`%s:%d: want names, and under them one indented line: "%s: REASON" or "%s: REASON"`, path, i+1, equivalent, untested)
		}
		for _, name := range group {
			listed[name] = excuse(kind)
		}
		group = nil
	}
	if group != nil {
		return nil, fmt.Errorf("%s: %q has no reason", path, group[0])
	}
	return listed, nil
}
