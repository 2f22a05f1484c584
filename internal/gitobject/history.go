package gitobject

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/text"
)

// A Change is a path at which a commit differs from any of its parents.
type Change struct {
	Path   string
	Mode   Mode   // "" if nothing new is there: it is deleted, or is as another parent has it
	Added  bool   // no parent has the path
	Target string // of a link
}

// A History is the commits that one store has beyond another, once checked.
// Both stores must stay open while it is used.
type History struct {
	known, offered *Store
	allow          func(Change) error
	meter          meter

	tip     ID
	commits []*commit   // the new ones, parents first
	roots   map[ID]ID   // the tree of each commit that was met
	objects map[ID]bool // the new trees and blobs
	trees   map[ID]tree

	met, changes, entries, content, held int
}

// Check reads from offered the commits that lead to tip and that known lacks.
// It refuses what is missing, malformed or past a limit, what git fsck would
// refuse, and any change that allow does. allow sees a folder before its content.
func Check(ctx context.Context, known, offered *Store, tip ID, allow func(Change) error) (*History, error) {
	h := &History{known: known, offered: offered, allow: allow, meter: meter{ctx: ctx}, tip: tip,
		roots: map[ID]ID{}, objects: map[ID]bool{}, trees: map[ID]tree{}}
	if err := h.visit(tip); err != nil {
		return nil, err
	}
	return h, nil
}

// Len counts the new commits.
func (h *History) Len() int { return len(h.commits) }

// Authors lists whom the new commits claim as their authors, unchecked.
func (h *History) Authors() (all []string) {
	for _, c := range h.commits {
		all = append(all, fmt.Sprintf("%.100s", c.author))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// read prefers the known store, so an offered object can never stand in for one of the user's.
func (h *History) read(id ID, want kind) (data []byte, isNew bool, err error) {
	o, err := h.known.read(&h.meter, id)
	if isNew = errors.Is(err, errMissing); isNew {
		o, err = h.offered.read(&h.meter, id)
	}
	if err == nil && o.kind != want {
		err = fmt.Errorf("it is a %s", kindNames[o.kind])
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s %.12s: %w", kindNames[want], id, err)
	}
	if isNew && want != commitKind {
		h.objects[id] = true
	}
	return o.data, isNew, nil
}

func (h *History) visit(id ID) error {
	if _, done := h.roots[id]; done {
		return nil
	}
	data, isNew, err := h.read(id, commitKind)
	if err != nil {
		return err
	}
	if !isNew {
		line, _, _ := bytes.Cut(data, []byte("\n"))
		h.roots[id], err = ParseID(h.known.hash, strings.TrimPrefix(string(line), "tree "))
		return err
	}
	if h.met++; h.met > maxCommits {
		return fmt.Errorf("there are more than %d commits", maxCommits)
	}
	if len(data) > maxCommit {
		return fmt.Errorf("commit %.12s is larger than %s", id, text.Size(maxCommit))
	}
	c, err := parseCommit(h.known.hash, id, data)
	if err = cmp.Or(err, h.hold(len(data))); err != nil {
		return fmt.Errorf("commit %.12s: %w", id, err)
	}
	var before []entry
	for _, parent := range c.parents {
		if err := h.visit(parent); err != nil {
			return err
		}
		before = append(before, entry{Folder, h.roots[parent]})
	}
	if before == nil {
		before = []entry{{}}
	}
	if now := (entry{Folder, c.tree}); differs(now, before) {
		if err := h.compare("", now, before); err != nil {
			return fmt.Errorf("commit %.12s: %w", id, err)
		}
	}
	h.commits, h.roots[id] = append(h.commits, c), c.tree
	return nil
}

func differs(now entry, before []entry) bool {
	return slices.ContainsFunc(before, func(e entry) bool { return e != now })
}

func (h *History) hold(size int) error {
	if h.held += size; h.held > maxHeld {
		return fmt.Errorf("the commits, their trees and their paths take more than %s", text.Size(maxHeld))
	}
	return nil
}

func (h *History) count(size int) error {
	if h.content += size; h.content > maxContent {
		return fmt.Errorf("the commits change more than %s", text.Size(maxContent))
	}
	return nil
}

// tree returns what e holds, which is nothing unless it is a folder.
func (h *History) tree(e entry) (tree, error) {
	if e.mode != Folder {
		return tree{}, nil
	}
	if t, ok := h.trees[e.id]; ok {
		return t, nil
	}
	data, _, err := h.read(e.id, treeKind)
	if err != nil {
		return tree{}, err
	}
	if len(data) > maxTree {
		return tree{}, fmt.Errorf("tree %.12s is larger than %s", e.id, text.Size(maxTree))
	}
	t, err := parseTree(data, h.known.hash.Size())
	if err = cmp.Or(err, h.hold(len(data))); err != nil {
		return t, fmt.Errorf("tree %.12s: %w", e.id, err)
	}
	if h.entries += len(t.names); h.entries > maxEntries {
		return t, fmt.Errorf("the trees have more than %d entries", maxEntries)
	}
	h.trees[e.id] = t
	return t, nil
}

// compare checks what is under the path dir, against what each parent has there.
// It goes by path and not by object, since a tree that is harmless in one place
// may hold a link that leads out from another, or be there a million times.
// What a parent has at the same path is the user's own, or was checked already.
// It still counts as a change, since a merge can undo or delete anything by its choice of parent.
func (h *History) compare(dir string, now entry, before []entry) error {
	is, err := h.tree(now)
	if err != nil {
		return err
	}
	if is.flaw != nil && !slices.Contains(before, now) {
		return is.flaw
	}
	was, all := make([]tree, len(before)), len(is.names)
	for i, e := range before {
		if was[i], err = h.tree(e); err != nil {
			return err
		}
		all += len(was[i].names)
	}
	const comparison = 32 // what one counts as, in bytes
	if err := h.meter.spend(comparison * int64(all) * int64(len(was))); err != nil {
		return err
	}
	var gone []string
	for _, t := range was {
		for _, name := range t.names {
			if is.entries[name].mode == "" {
				gone = append(gone, name)
			}
		}
	}
	slices.Sort(gone)
	for _, name := range slices.Concat(is.names, slices.Compact(gone)) {
		e, old := is.entries[name], make([]entry, len(was))
		for i, t := range was {
			old[i] = t.entries[name]
		}
		// A merge could bring together two names that were each harmless.
		if is.masked[name] && !slices.ContainsFunc(was, func(t tree) bool { return t.masked[name] && t.entries[name].mode == e.mode }) {
			return fmt.Errorf("%.200q: some systems take it for another name beside it", dir+name)
		}
		if !differs(e, old) {
			continue
		}
		if err := h.change(dir+name, e, old); err != nil {
			return fmt.Errorf("%.200q: %w", dir+name, err)
		}
		if err := h.compare(dir+name+"/", e, old); err != nil {
			return err
		}
	}
	return nil
}

func (h *History) change(name string, e entry, old []entry) error {
	if h.changes++; h.changes > maxChanges {
		return fmt.Errorf("the commits change more than %d paths", maxChanges)
	}
	if len(name) > maxPath || strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("it is deeper than %d folders or longer than %d bytes", maxDepth, maxPath)
	}
	if err := h.hold(len(name)); err != nil {
		return err
	}
	if e.mode == "" || slices.Contains(old, e) {
		return h.allow(Change{Path: name})
	}
	content, err := h.blob(e)
	if err := cmp.Or(err, h.count(len(content)), checkSpecial(path.Base(name), e.mode, content)); err != nil {
		return err
	}
	ch := Change{Path: name, Mode: e.mode, Added: !slices.ContainsFunc(old, func(e entry) bool { return e.mode != "" })}
	if e.mode == Link {
		if len(content) > maxPath {
			return fmt.Errorf("its target is longer than %d bytes", maxPath)
		}
		ch.Target = string(content)
	}
	return h.allow(ch)
}

// blob returns the content of a file or link, and nothing for any other entry.
func (h *History) blob(e entry) ([]byte, error) {
	if e.mode != File && e.mode != Program && e.mode != Link {
		return nil, nil
	}
	data, _, err := h.read(e.id, blobKind)
	return data, err
}

// Mode returns what the last commit has at a slash-separated path.
func (h *History) Mode(name string) (Mode, error) {
	e, err := h.at(name)
	return e.mode, err
}

// Content returns the content of the file or link that the last commit has at a path.
func (h *History) Content(name string) ([]byte, error) {
	e, err := h.at(name)
	if err != nil {
		return nil, err
	}
	return h.blob(e)
}

// Respell returns the folder or link of the last commit that a system which ignores case would find for a path, or else the path.
func (h *History) Respell(name string) (string, error) {
	dir, base := path.Split(name)
	e, err1 := h.at(dir)
	t, err2 := h.tree(e)
	return dir + cmp.Or(t.leading[filename.Fold(base)], base), cmp.Or(err1, err2)
}

func (h *History) at(name string) (entry, error) {
	e := entry{Folder, h.roots[h.tip]}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		t, err := h.tree(e)
		if err != nil {
			return entry{}, err
		}
		e = t.entries[part]
	}
	return e, h.meter.spend(stepCost + int64(len(name)))
}
