package worktree

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/store"
)

// A keptStage is a Stage without its copy. Folders share repositories and ignore files, by index.
type keptStage struct {
	Version      int              `json:"version"`
	Source       rawPath          `json:"source"`
	Include      []rawPath        `json:"include,omitempty"`
	Typed        []rawPath        `json:"typed,omitempty"`
	Left         []rawPath        `json:"left,omitempty"`
	Files        []keptFile       `json:"files,omitempty"`
	Folders      []keptFolder     `json:"folders"`
	Rules        [][]keptRule     `json:"rules,omitempty"`
	Repositories []keptRepository `json:"repositories,omitempty"`
	History      bool             `json:"history,omitempty"` // the guest has that of the repository at the top
}

type keptFile struct {
	Path rawPath `json:"path"`
	Mode mode    `json:"mode"`
}

type keptFolder struct {
	Path       rawPath `json:"path"`
	Repository int     `json:"repository,omitempty"` // from 1
	Prefix     rawPath `json:"prefix,omitempty"`
	Rules      []int   `json:"rules,omitempty"`
	Ignored    bool    `json:"ignored,omitempty"`
}

type keptRule struct {
	Prefix   rawPath `json:"prefix,omitempty"`
	Glob     rawPath `json:"glob"`
	Anchored bool    `json:"anchored,omitempty"`
	Folder   bool    `json:"folder,omitempty"`
	Negate   bool    `json:"negate,omitempty"`
}

type keptRepository struct {
	SHA256    bool      `json:"sha256,omitempty"`
	FoldsCase bool      `json:"folds_case,omitempty"`
	Tracked   []rawPath `json:"tracked,omitempty"`
}

// Keep makes dir the folder of a Lasting. Copy must have made c in dir/copy.
func (s *Store) Keep(c *Stage, dir string) error {
	if !sameFolder(c.Dir, filepath.Join(dir, copyName)) {
		return fmt.Errorf("the copy %s is not in %s", c.Dir, dir)
	}
	return store.Write(filepath.Join(dir, stageName), 0o600, func(f *os.File) error { return json.NewEncoder(f).Encode(c.kept()) })
}

func (c *Stage) kept() *keptStage {
	k := &keptStage{Version: version, Source: rawPath(c.source), Include: raw(c.include), Typed: raw(c.typed),
		Left: raw(slices.Sorted(maps.Keys(c.left))), History: c.history != nil}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		k.Files = append(k.Files, keptFile{rawPath(name), c.files[name].Mode})
	}
	repositories, ruleFiles := map[*repository]int{}, map[*rule]int{}
	for _, name := range slices.Sorted(maps.Keys(c.folders)) {
		s := c.folders[name]
		if r := s.repo; r != nil && repositories[r] == 0 {
			k.Repositories = append(k.Repositories, keptRepository{r.index.hash == crypto.SHA256, r.foldsCase, raw(slices.Sorted(maps.Keys(r.tracked)))})
			repositories[r] = len(k.Repositories)
		}
		folder := keptFolder{Path: rawPath(name), Repository: repositories[s.repo], Prefix: rawPath(s.prefix), Ignored: s.ignored}
		for _, file := range s.rules {
			if len(file) == 0 {
				continue
			}
			if _, met := ruleFiles[&file[0]]; !met {
				var rules []keptRule
				for _, r := range file {
					rules = append(rules, keptRule{rawPath(r.prefix), rawPath(r.glob), r.anchored, r.folder, r.negate})
				}
				ruleFiles[&file[0]], k.Rules = len(k.Rules), append(k.Rules, rules)
			}
			folder.Rules = append(folder.Rules, ruleFiles[&file[0]])
		}
		k.Folders = append(k.Folders, folder)
	}
	return k
}

func raw(names []string) (paths []rawPath) {
	for _, name := range names {
		paths = append(paths, rawPath(name))
	}
	return paths
}

func setOf(paths []rawPath) map[string]bool {
	set := map[string]bool{}
	for _, p := range paths {
		set[string(p)] = true
	}
	return set
}

// readStage returns what Keep wrote in dir. Its repositories have only what ignore rules and commits are checked by.
func readStage(dir string) (*Stage, error) {
	var k keptStage
	if err := store.ReadJSON(filepath.Join(dir, stageName), &k); err != nil {
		return nil, err
	}
	damaged := errors.New(stageName + " is damaged")
	c := &Stage{Dir: filepath.Join(dir, copyName), source: string(k.Source), include: plain(k.Include), typed: plain(k.Typed),
		files: map[string]state{}, folders: map[string]*scope{}, left: setOf(k.Left), lasting: true}
	for _, f := range k.Files {
		c.files[string(f.Path)] = state{Mode: f.Mode}
	}
	repositories := []*repository{nil}
	for _, r := range k.Repositories {
		hash := crypto.SHA1
		if r.SHA256 {
			hash = crypto.SHA256
		}
		repositories = append(repositories, &repository{index: &index{hash: hash}, foldsCase: r.FoldsCase, tracked: setOf(r.Tracked)})
	}
	ruleFiles := make([][]rule, len(k.Rules))
	for i, file := range k.Rules {
		for _, r := range file {
			ruleFiles[i] = append(ruleFiles[i], rule{string(r.Prefix), string(r.Glob), r.Anchored, r.Folder, r.Negate})
		}
	}
	for _, f := range k.Folders {
		if f.Repository < 0 || f.Repository >= len(repositories) {
			return nil, damaged
		}
		s := &scope{repo: repositories[f.Repository], prefix: string(f.Prefix), ignored: f.Ignored}
		for _, i := range f.Rules {
			if i < 0 || i >= len(ruleFiles) || slices.ContainsFunc(ruleFiles[i], func(r rule) bool { return !strings.HasPrefix(s.prefix, r.prefix) }) {
				return nil, damaged
			}
			s.rules = append(s.rules, ruleFiles[i])
		}
		c.folders[string(f.Path)] = s
	}
	if c.folders["."] == nil || c.source == "" {
		return nil, damaged
	}
	if k.History {
		c.history = c.folders["."].repo
	}
	return c, nil
}
