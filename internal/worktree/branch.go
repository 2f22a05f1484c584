package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/gitobject"
)

// A Branch is what Store.Branch made.
type Branch struct {
	Run, Dir string
	Commits  int
	// Active is as in a Summary, for the files that the commits write.
	Active []string
	// Uncommitted are the run's changes that the branch lacks. If there are any, the run is still kept.
	Uncommitted []string
}

// Branch adds the commits of a run, which is named as for Load, to the folder's
// repository as a new branch, under the user's name. It writes one pack and one
// ref. It then forgets the run, unless that has changes that were not committed.
func (s *Store) Branch(ctx context.Context, runID, name string, notice func(string, ...any)) (Branch, error) {
	if err := checkBranchName(name); err != nil {
		return Branch{}, err
	}
	lock, err := s.lock()
	if err != nil {
		return Branch{}, err
	}
	defer lock.Close()
	notice = orSilence(notice)
	if err := s.settle(notice); err != nil {
		return Branch{}, err
	}
	c, err := s.Load(runID)
	if err != nil {
		return Branch{}, err
	}
	b, err := c.branchAndClose(ctx, name, notice)
	if err == nil && b.Uncommitted == nil {
		err = os.Remove(c.file)
	}
	return b, err
}

func checkBranchName(name string) error {
	ref := "refs/heads/" + name
	if plumbing.ReferenceName(ref).Validate() != nil || !writable(ref) || strings.EqualFold(name, "HEAD") || strings.HasPrefix(name, "-") {
		return fault.Invalid("%q cannot be the name of a branch", name)
	}
	return nil
}

func (c *Changes) branchAndClose(ctx context.Context, name string, notice func(string, ...any)) (Branch, error) {
	written, err := c.branch(ctx, "refs/heads/"+name)
	c.Close()
	if err != nil {
		return Branch{}, fmt.Errorf("cannot make a branch of %s in %s: %w", c.owner(), c.Dir, err)
	}
	if c.commits.Authors != nil {
		notice("your name has replaced these authors too: %s", files.Some(plain(c.commits.Authors)))
	}
	return Branch{Run: c.Run, Dir: string(c.Dir), Commits: c.commits.Count, Uncommitted: plain(c.commits.Uncommitted),
		Active: slices.DeleteFunc(written, func(name string) bool { return !active(name) })}, nil
}

func plain(paths []rawPath) (names []string) {
	for _, p := range paths {
		names = append(names, string(p))
	}
	return names
}

// branch checks the kept commits again, against the repository as it is now.
func (c *Changes) branch(ctx context.Context, ref string) (written []string, err error) {
	if c.commits.Count == 0 {
		return nil, fault.Refused("%s", cmp.Or(c.commits.Refusal, "it has no commits that are kept"))
	}
	r := openRepository(string(c.Dir))
	if r.problem != nil {
		return nil, fault.Refused("%w", r.problem)
	}
	author, committer, err := r.identity()
	if err != nil {
		return nil, err
	}
	git, err := os.OpenRoot(r.common)
	if err != nil {
		return nil, err
	}
	defer git.Close()
	if err := r.checkFree(git, ref); err != nil {
		return nil, err
	}
	archive, err := os.Open(c.file)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	data, err1 := c.member(archive, packName)
	index, err2 := c.member(archive, packIndexName)
	tip, err3 := gitobject.ParseID(r.index.hash, c.commits.Tip)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	known, err := gitobject.Open(r.index.hash, filepath.Join(r.common, "objects"))
	if err != nil {
		return nil, err
	}
	defer known.Close()
	h, written, err := checkCommits(ctx, string(c.Dir), known, gitobject.OfPack(r.index.hash, data, index), tip, func(gitobject.Change) error { return nil })
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fault.Refused("%w", err))
	}
	if tip, err = addPack(ctx, git, h, author, committer); err != nil {
		return nil, err
	}
	return written, r.createRef(git, ref, tip)
}

// identity returns whom git would name in a commit to r.
func (r *repository) identity() (author, committer gitobject.Person, err error) {
	u, err := readUser(r.own)
	if err != nil {
		return author, committer, err
	}
	person := func(role string) gitobject.Person {
		get := func(key string) string {
			return strings.TrimSpace(cmp.Or(os.Getenv(strings.ToUpper("git_"+role+"_"+key)),
				r.settings.Section(role).Option(key), u.settings.Section(role).Option(key),
				r.settings.Section("user").Option(key), u.settings.Section("user").Option(key)))
		}
		p := gitobject.Person{Name: get("name"), Email: cmp.Or(get("email"), os.Getenv("EMAIL"))}
		if p.Name == "" || p.Email == "" {
			err = fault.Invalid("git does not know your name: set user.name and user.email with git config")
		}
		return p
	}
	author, committer = person("author"), person("committer")
	return author, committer, err
}

// addPack writes h into the git folder, and returns its last commit.
func addPack(ctx context.Context, git *os.Root, h *gitobject.History, author, committer gitobject.Person) (gitobject.ID, error) {
	const dir = "objects/pack"
	if err := git.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	temp := dir + "/tmp_cordon_" + rand.Text() // git gc removes what a crash leaves under such a name
	defer func() { _, _ = git.Remove(temp+"_pack"), git.Remove(temp+"_idx") }()
	pack, err := writePack(ctx, h, git, temp+"_pack", temp+"_idx", author, committer)
	if err != nil {
		return "", err
	}
	for _, part := range []string{"pack", "idx"} { // git finds a pack by its index
		name := dir + "/pack-" + pack.Sum.String() + "." + part
		if _, err := git.Lstat(name); err == nil { // the same commits were made a branch before
			continue
		}
		if err := git.Rename(temp+"_"+part, name); err != nil {
			return "", err
		}
	}
	return pack.Tip, syncFolder(git, dir)
}

// checkFree refuses a ref that exists, is checked out, or would be a folder of another or lie in one.
func (r *repository) checkFree(git *os.Root, ref string) error {
	taken := func(other string) error {
		return fault.Refused("the branch %s is there already: choose another name", strings.TrimPrefix(other, "refs/heads/"))
	}
	// Loose refs come first, since git packs a ref before it removes it.
	for at := ref; at != "refs"; at = path.Dir(at) {
		switch info, err := git.Lstat(at); {
		case absent(err):
		case err != nil:
			return err
		case !info.IsDir():
			return taken(at)
		case at == ref && git.Remove(at) != nil: // git leaves empty folders
			return taken(at + "/*")
		}
	}
	packed, err1 := readPlain(r.common, "packed-refs", maxIndex)
	head, err2 := readPlain(r.own, "HEAD", maxSettings)
	if _, err := git.Lstat("packed-refs"); err == nil && packed == nil {
		err1 = cmp.Or(err1, fault.Refused("its packed-refs is not a plain file"))
	}
	spell := func(name string) string {
		if r.foldsCase {
			name = filename.Fold(name)
		}
		return name + "/"
	}
	for line := range strings.Lines(string(head) + "\n" + string(packed)) {
		_, other, ok := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		if a, b := spell(other), spell(ref); ok && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
			return taken(other)
		}
	}
	return cmp.Or(err1, err2)
}

// createRef takes git's own lock on the ref, so that neither can overwrite the other.
func (r *repository) createRef(git *os.Root, ref string, tip gitobject.ID) error {
	if err := git.MkdirAll(path.Dir(ref), 0o777); err != nil {
		return err
	}
	lock := ref + ".lock"
	f, err := git.OpenFile(lock, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, tip)
	if err = cmp.Or(err, f.Sync(), f.Close(), r.checkFree(git, ref)); err == nil {
		err = git.Rename(lock, ref)
	}
	if err != nil {
		return errors.Join(err, git.Remove(lock))
	}
	for at := path.Dir(ref); at != "." && err == nil; at = path.Dir(at) {
		err = syncFolder(git, at)
	}
	return err
}
