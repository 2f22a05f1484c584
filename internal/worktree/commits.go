package worktree

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/gitobject"
	"example.com/cordon/internal/text"
)

// An archive has commitsName if the guest made commits, and the other two unless those were refused.
const (
	commitsName   = "commits.json"
	packName      = "commits.pack"
	packIndexName = "commits.idx"
)

// standIn is who commits in a guest.
var standIn = gitobject.Person{Name: "Cordon guest", Email: "guest@cordon.invalid"}

// commits describes the new commits that lead to the one that a guest left checked out.
type commits struct {
	Version     int       `json:"version"`
	Count       int       `json:"count,omitempty"`
	Tip         string    `json:"tip,omitempty"`
	Authors     []rawPath `json:"authors,omitempty"`     // whom they named, other than the stand-in
	Uncommitted []rawPath `json:"uncommitted,omitempty"` // the changes that the tip lacks
	Refusal     rawPath   `json:"refusal,omitempty"`     // why none are kept

	dir string // has the pack, until it is in the archive
}

// takeCommits checks and packs the commits in git, which is as for Save. A
// fault in them is only their refusal, so that the changed files are still kept.
func (c *Stage) takeCommits(ctx context.Context, git string, changes []change) commits {
	if git == "" || !exists(filepath.Join(git, "HEAD")) {
		return commits{}
	}
	taken, err := c.packCommits(ctx, git, changes)
	if err != nil {
		return commits{Version: version, Refusal: rawPath(err.Error()), dir: taken.dir}
	}
	return taken
}

func (c *Stage) packCommits(ctx context.Context, git string, changes []change) (none commits, err error) {
	if c.history == nil {
		return none, errors.New("the guest did not have the history of a repository whose top is the folder")
	}
	hash := c.history.index.hash
	head, err := readPlain(git, "HEAD", 1<<10)
	if err != nil {
		return none, err
	}
	tip, err := gitobject.ParseID(hash, strings.TrimSpace(string(head)))
	if err != nil {
		return none, err
	}
	known, err := gitobject.Open(hash, filepath.Join(c.Dir, ".git", "objects"))
	if err != nil {
		return none, err
	}
	defer known.Close()
	offered, err := gitobject.Open(hash, filepath.Join(git, "objects"))
	if err != nil {
		return none, err
	}
	defer offered.Close()
	h, _, err := checkCommits(ctx, c.source, known, offered, tip, c.rules())
	if err != nil || h.Len() == 0 {
		return none, err
	}
	taken := commits{Version: version, Count: h.Len()}
	for _, author := range slices.DeleteFunc(h.Authors(), func(a string) bool { return a == standIn.String() }) {
		taken.Authors = append(taken.Authors, rawPath(author))
	}
	for _, ch := range changes {
		if !committed(h, ch) {
			taken.Uncommitted = append(taken.Uncommitted, ch.Path)
		}
	}
	if taken.dir, err = os.MkdirTemp(git, ""); err != nil {
		return none, err
	}
	root, err := os.OpenRoot(taken.dir)
	if err != nil {
		return none, err
	}
	defer root.Close()
	pack, err := writePack(ctx, h, root, packName, packIndexName, standIn, standIn)
	taken.Tip = pack.Tip.String()
	return taken, err
}

// committed reports whether the last commit of h certainly has what ch leaves.
func committed(h *gitobject.History, ch change) bool {
	is, err := h.Mode(string(ch.Path))
	if err != nil || !ch.New.present() {
		return err == nil && (is == "" || is == gitobject.Folder)
	}
	content, err := h.Content(string(ch.Path))
	return err == nil && mode(is) == ch.New.Mode && digest.Of(content) == ch.New.Digest
}

// writePack makes two new files in root.
func writePack(ctx context.Context, h *gitobject.History, root *os.Root, dataName, indexName string, author, committer gitobject.Person) (gitobject.Pack, error) {
	var made []*os.File
	for _, name := range []string{dataName, indexName} {
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return gitobject.Pack{}, err
		}
		defer f.Close() // Sync has the error
		made = append(made, f)
	}
	pack, err := h.Write(ctx, made[0], made[1], author, committer)
	return pack, cmp.Or(err, made[0].Sync(), made[1].Sync())
}

func (k *commits) write(archive *zip.Writer) error {
	if k.Version == 0 {
		return nil
	}
	w, err := archive.Create(commitsName)
	if err == nil {
		err = json.NewEncoder(w).Encode(k)
	}
	if err != nil || k.Count == 0 {
		return err
	}
	for _, name := range []string{packName, packIndexName} {
		f, err := os.Open(filepath.Join(k.dir, name))
		if err != nil {
			return err
		}
		if w, err = archive.CreateHeader(&zip.FileHeader{Name: name}); err == nil { // not compressed, so that it can be read in place
			_, err = io.Copy(w, f)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (k *commits) read(archive fs.FS) error {
	data, err := fs.ReadFile(archive, commitsName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err = cmp.Or(err, text.DecodeJSON(data, k)); err == nil && k.Version != version {
		err = fmt.Errorf("its commits are of version %d, which this Cordon cannot read", k.Version)
	}
	return err
}

// tell says what became of the commits of a run.
func (k *commits) tell(runID string, notice func(string, ...any)) {
	if k.Refusal != "" {
		notice("warning: the command's commits cannot come back, only its files: %s", k.Refusal)
	} else if k.Count > 0 {
		notice("the command made %s: for a branch, run cordon apply %s --branch NAME", text.Count(k.Count, "commit"), runID)
	}
}

// member returns a file of the archive f that is not compressed.
func (c *Changes) member(f io.ReaderAt, name string) (*io.SectionReader, error) {
	for _, file := range c.archive.File {
		if file.Name == name {
			at, err := file.DataOffset()
			return io.NewSectionReader(f, at, int64(file.CompressedSize64)), err
		}
	}
	return nil, fmt.Errorf("the kept changes of %s are damaged", c.owner())
}
