package worktree

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"example.com/cordon/internal/files"
)

// repository gives the copy of the folder name a .git.
func (c *copier) repository(ctx context.Context, name string) error {
	r, from, to := c.folders[name].repo, filepath.Join(c.source, name), filepath.Join(c.Dir, name)
	if r.problem != nil {
		c.notice("git in the guest has one commit in place of the history of %s: %v", from, r.problem)
		return snapshot(ctx, to)
	}
	if name == "." {
		c.history = r
	}
	var hidden []string
	for i, entry := range r.index.entries {
		if files.AtOrAbove(path.Join(name, entry.name), func(at string) bool { return c.left[at] }) {
			r.index.entries[i].extended |= skipWorktree // or git would take it for deleted
			hidden = append(hidden, entry.name)
		}
	}
	if hidden != nil {
		c.notice("left out of %s, but readable in its git history (--exclude .git leaves that out): %s", from, files.Some(hidden))
	}
	files, err := r.state(c.user.excludes)
	if err != nil {
		return err
	}
	files["index"], files["config"] = r.index.encode(), guestSettings(r.index.hash, c.user.settings, r.settings)
	git := filepath.Join(to, ".git")
	if err := initGit(git, files); err != nil {
		return err
	}
	c.differences = append(c.differences, r.differences(files)...)
	return r.copyHistory(ctx, git)
}

// state returns the small files of the git folder that a guest gets.
func (r *repository) state(userExcludes []byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	for dir, names := range map[*string][]string{
		&r.own:    {"HEAD", "MERGE_HEAD", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "info/sparse-checkout"},
		&r.common: {"info/exclude", "info/attributes", "packed-refs"},
	} {
		for _, name := range names {
			var err error
			if files[name], err = readPlain(*dir, name, maxIndex); err != nil {
				return nil, err
			}
		}
	}
	files["info/exclude"] = linesOf(slices.Concat(userExcludes, []byte("\n"), files["info/exclude"]), func(fields []string) bool { return fields[0][0] != '#' })
	files["packed-refs"] = linesOf(files["packed-refs"], func(fields []string) bool { return len(fields) == 2 && sharedRef(fields[1]) })
	maps.DeleteFunc(files, func(_ string, data []byte) bool { return data == nil })
	return files, nil
}

// linesOf returns the lines of data that are not blank, and whose fields pass keep.
func linesOf(data []byte, keep func(fields []string) bool) (kept []byte) {
	for line := range bytes.Lines(data) {
		if fields := strings.Fields(string(line)); len(fields) > 0 && keep(fields) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// filtered is the difference that a filter in an attributes file makes.
const filtered = "filters such as Git LFS are not set up, so their files may show as modified"

func hasFilter(attributes []byte) bool {
	return linesOf(attributes, func(fields []string) bool {
		return fields[0][0] != '#' && slices.ContainsFunc(fields[1:], func(f string) bool { return strings.HasPrefix(f, "filter=") })
	}) != nil
}

// differences says what git on the host has for r that the guest, given files, lacks.
func (r *repository) differences(files map[string][]byte) (found []string) {
	note := func(differs bool, how string) {
		if differs {
			found = append(found, how)
		}
	}
	has := func(dir string, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return exists(filepath.Join(dir, name)) })
	}
	core, remotes := r.settings.Section("core"), r.settings.Section("remote").Subsections
	hooks, _ := os.ReadDir(filepath.Join(r.common, "hooks")) // there may be none
	note(len(remotes) > 0, "remotes have no address")
	note(r.settings.Section("extensions").HasOption("partialclone") || slices.ContainsFunc(remotes, func(s *config.Subsection) bool { return isTrue(word("promisor", s.Options)) }),
		"a partial clone cannot fetch the objects that it lacks")
	note(core.HasOption("hookspath") || slices.ContainsFunc(hooks, func(e os.DirEntry) bool { return path.Ext(e.Name()) != ".sample" }), "hooks do not run")
	note(has(r.common, "logs/refs/stash", "refs/stash"), "the stash is empty")
	note(has(r.own, "rebase-merge", "rebase-apply", "sequencer", "BISECT_START"), "the rebase, bisect or series of picks that is under way cannot be continued")
	note(hasFilter(files["info/attributes"]), filtered)
	note(r.unread || core.HasOption("excludesfile") || core.HasOption("attributesfile") || r.settings.HasSection("include") || r.settings.HasSection("includeif"),
		"files that the repository's config names, and lines of it that Cordon cannot parse, are not read")
	return found
}

// sharedRef reports whether name is a ref that the guest gets, or a folder of them. The stash is not.
func sharedRef(name string) bool {
	return slices.ContainsFunc([]string{"heads", "tags", "remotes", "notes", "replace"}, func(kind string) bool { return strings.HasPrefix(name+"/", "refs/"+kind+"/") })
}

func (r *repository) copyHistory(ctx context.Context, git string) error {
	return files.Filter{}.Walk(ctx, files.Made(r.common), func(e files.Entry) error {
		object := strings.HasPrefix(e.Name+"/", "objects/") && e.Name != "objects/info"
		switch {
		case !object && !sharedRef(e.Name) && e.Name != "refs" && e.Name != "shallow":
			return skip(e)
		case e.Mode.IsDir():
			return os.MkdirAll(filepath.Join(git, e.Name), 0o755)
		case !e.Mode.IsRegular():
			return nil
		case path.Ext(e.Name) == ".promisor": // whose content can name the remote
			return os.WriteFile(filepath.Join(git, e.Name), nil, 0o644)
		}
		return copyFile(e, r.common, git)
	})
}

// initGit makes a git folder that holds files.
func initGit(git string, files map[string][]byte) error {
	err := errors.Join(os.MkdirAll(filepath.Join(git, "objects"), 0o755), os.MkdirAll(filepath.Join(git, "refs", "heads"), 0o755))
	for name, data := range files {
		name = filepath.Join(git, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644))
	}
	return err
}
