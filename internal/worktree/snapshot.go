package worktree

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// snapshot makes the staged folder dir a repository with one commit, of all that is in it.
func snapshot(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	s := snapshotter{root: root, index: index{hash: crypto.SHA1}}
	s.zip, _ = zlib.NewWriterLevel(nil, zlib.NoCompression) // the level is valid
	if err := root.MkdirAll(".git/objects", 0o755); err != nil {
		return err
	}
	tree, err := s.tree(ctx, ".")
	if err != nil {
		return err
	}
	who := fmt.Sprintf("Cordon <cordon@cordon.invalid> %d +0000", time.Now().Unix())
	commit, err := s.small(plumbing.CommitObject, fmt.Appendf(nil, "tree %s\nauthor %s\ncommitter %[2]s\n\nThe folder as the run found it\n", tree, who))
	if err != nil {
		return err
	}
	return initGit(filepath.Join(dir, ".git"), map[string][]byte{
		"HEAD": []byte("ref: refs/heads/main\n"), "refs/heads/main": []byte(commit.String() + "\n"),
		"index": s.index.encode(), "config": guestSettings(crypto.SHA1, config.New(), config.New()),
	})
}

type snapshotter struct {
	root  *os.Root
	zip   *zlib.Writer
	index index
}

func (s *snapshotter) tree(ctx context.Context, dir string) (id plumbing.Hash, err error) {
	entries, err := os.ReadDir(filepath.Join(s.root.Name(), dir))
	if err = errors.Join(err, ctx.Err()); err != nil {
		return id, err
	}
	lines := map[string][]byte{} // by the name that git sorts on
	for _, entry := range entries {
		name, key, kind, before := path.Join(dir, entry.Name()), entry.Name(), filemode.Dir, len(s.index.entries)
		switch {
		case key == ".git" || entry.IsDir() && exists(filepath.Join(s.root.Name(), name, ".git")):
			continue
		case entry.IsDir():
			id, err = s.tree(ctx, name)
			key += "/"
		default:
			id, kind, err = s.blob(name)
		}
		if err != nil {
			return id, err
		}
		if len(s.index.entries) > before { // git has no empty folders
			lines[key] = fmt.Appendf(nil, "%o %s\x00%s", uint32(kind), entry.Name(), id[:])
		}
	}
	var body []byte
	for _, key := range slices.Sorted(maps.Keys(lines)) {
		body = append(body, lines[key]...)
	}
	return s.small(plumbing.TreeObject, body)
}

func (s *snapshotter) blob(name string) (id plumbing.Hash, kind filemode.FileMode, err error) {
	is, content, err := openContent(s.root, name)
	if err != nil {
		return id, kind, err
	}
	defer content.Close()
	kind, _ = filemode.New(string(is.Mode)) // one of git's
	id, err = s.object(plumbing.BlobObject, is.Size, content)
	s.index.add(name, uint32(kind), uint32(is.Size), id[:])
	return id, kind, err
}

func (s *snapshotter) small(kind plumbing.ObjectType, body []byte) (plumbing.Hash, error) {
	return s.object(kind, int64(len(body)), bytes.NewReader(body))
}

// object writes a loose object.
func (s *snapshotter) object(kind plumbing.ObjectType, size int64, body io.Reader) (plumbing.Hash, error) {
	const unnamed = ".git/objects/new"
	f, err := s.root.Create(unnamed)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	s.zip.Reset(f)
	hash := plumbing.NewHasher(kind, size)
	fmt.Fprintf(s.zip, "%s %d\x00", kind, size)
	_, err = io.Copy(io.MultiWriter(s.zip, hash), body)
	id := hash.Sum()
	dir := ".git/objects/" + id.String()[:2]
	return id, errors.Join(err, s.zip.Close(), f.Close(), s.root.MkdirAll(dir, 0o755), s.root.Rename(unnamed, dir+"/"+id.String()[2:]))
}
