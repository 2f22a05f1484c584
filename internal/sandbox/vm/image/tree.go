package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
	"time"
)

const (
	maxPath = 4095
	// maxTree bounds the memory of a tree and the work of following its links.
	// An entry costs entryCost and its text, so it allows about a million.
	maxTree   = 512 << 20
	entryCost = 400

	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
	xattr    = "SCHILY.xattr."
)

var errTooMany = errors.New("it has more files and links than the limit of about a million")

// A place is where an entry is in an image's layers.
type place struct{ layer, entry int }

// A node is a file, folder, link or device. Hard links share one.
type node struct {
	header   *tar.Header // with no name
	content  place
	children map[string]*child // nil unless it is a folder
	cleared  int               // one more than the last layer that hid its lower content
}

type child struct {
	*node
	layer int // the last that wrote it, or beneath it
}

// A tree is the file system that layers add up to. It exists only in memory, so
// no name or link in a layer can reach the host.
type tree struct {
	root  *node
	layer int
	cost  int
	size  int64
}

func newFolder() *node {
	return &node{header: &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}, children: map[string]*child{}}
}

func (t *tree) charge(cost int) error {
	if t.cost += cost; t.cost > maxTree {
		return errTooMany
	}
	return nil
}

// apply makes the change that one entry of a layer asks for.
func (t *tree) apply(at place, h *tar.Header) error {
	if err := t.charge(entryCost + len(h.Name) + len(h.Linkname)); err != nil {
		return err
	}
	t.layer = at.layer
	dirName, name := path.Split(path.Clean("/" + h.Name))
	if name == "" || h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if len(h.Name) > maxPath || len(h.Linkname) > maxPath {
		return errors.New("its name or its link is too long")
	}
	hidden, hides := strings.CutPrefix(name, whiteout)
	dir, err := t.folder(dirName, true)
	switch {
	case hides && errors.Is(err, errNotFolder): // a file took the folder's place, and hid all that was in it
		return nil
	case err != nil:
		return err
	case name == opaque:
		t.clear(dir)
		return nil
	case hides:
		t.hide(dir, hidden)
		return nil
	}
	n, err := t.node(at, h)
	if err != nil {
		return err
	}
	if old := dir.children[name]; old != nil && old.children != nil && n.children != nil {
		n.children, n.cleared = old.children, old.cleared
	}
	dir.children[name] = &child{n, t.layer}
	return nil
}

// hide removes what lower layers put at name. A whiteout spares its own layer.
func (t *tree) hide(dir *node, name string) {
	if c := dir.children[name]; c != nil && c.layer < t.layer {
		delete(dir.children, name)
	} else if c != nil {
		t.clear(c.node)
	}
}

func (t *tree) clear(dir *node) {
	if dir.cleared <= t.layer {
		dir.cleared = t.layer + 1
		for name := range dir.children {
			t.hide(dir, name)
		}
	}
}

var errNotFolder = errors.New("its path leads through something that is not a folder")

// folder finds a folder as the guest would, following links within the tree.
// For writing, it makes what is missing.
func (t *tree) folder(name string, writing bool) (*node, error) {
	stack := []*node{t.root}
	for links := 0; name != ""; {
		var part string
		part, name, _ = strings.Cut(name, "/")
		if part == ".." && len(stack) > 1 {
			stack = stack[:len(stack)-1]
		}
		if part == "" || part == "." || part == ".." {
			continue
		}
		dir := stack[len(stack)-1]
		c := dir.children[part]
		if c == nil && writing {
			c = &child{node: newFolder()}
			dir.children[part] = c
			t.cost += entryCost + len(part)
		}
		switch {
		case t.cost > maxTree:
			return nil, errTooMany
		case links > 40 || len(stack) > 255:
			return nil, errors.New("its path has a loop of links, or is more than 255 folders deep")
		case c != nil && c.children != nil:
			if stack = append(stack, c.node); writing {
				c.layer = t.layer
			}
		case c != nil && c.header.Typeflag == tar.TypeSymlink:
			links++
			t.cost += len(c.header.Linkname) + len(name)
			if name = c.header.Linkname + "/" + name; path.IsAbs(name) {
				stack = stack[:1]
			}
		default:
			return nil, errNotFolder
		}
	}
	return stack[len(stack)-1], nil
}

func (t *tree) node(at place, h *tar.Header) (*node, error) {
	if h.Typeflag == tar.TypeLink {
		dirName, name := path.Split(path.Clean("/" + h.Linkname))
		dir, err := t.folder(dirName, false)
		if err != nil || dir.children[name] == nil || dir.children[name].children != nil {
			return nil, fmt.Errorf("it is a hard link to %.200q, which is not a file in the image", h.Linkname)
		}
		return dir.children[name].node, nil
	}
	if h.Uid < 0 || h.Gid < 0 || int64(max(h.Uid, h.Gid)) > math.MaxUint32 {
		return nil, errors.New("its owner is out of range")
	}
	kept := &tar.Header{Typeflag: h.Typeflag, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, Format: tar.FormatPAX}
	n := &node{header: kept, content: at}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		if h.Size > maxSize-t.size {
			return nil, errTooLarge
		}
		t.size += h.Size
		kept.Typeflag, kept.Size = tar.TypeReg, h.Size
	case tar.TypeDir:
		n.children = map[string]*child{}
	case tar.TypeSymlink:
		if kept.Linkname = strings.Clone(h.Linkname); h.Linkname == "" {
			return nil, errors.New("it is a link to nothing")
		}
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		kept.Devmajor, kept.Devminor = h.Devmajor, h.Devminor
	default:
		return nil, fmt.Errorf("it is of the unknown type %q", h.Typeflag)
	}
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattr); ok && keepsXattr(name) {
			if kept.PAXRecords == nil {
				kept.PAXRecords = map[string]string{}
			}
			kept.PAXRecords[strings.Clone(key)] = strings.Clone(value) // or they would pin the whole PAX header
			t.cost += entryCost + len(key) + len(value)
		}
	}
	return n, nil
}

// keepsXattr leaves out ACLs, which ext4 stores in another form, the labels of
// the machine that built the image, and whatever would steer the guest's overlay.
func keepsXattr(name string) bool {
	return len(name) <= 255 && (name == "security.capability" || strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay."))
}
