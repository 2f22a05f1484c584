package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// maxPacked bounds the files of an inline result, which are all in memory at once.
const maxPacked = 64 << 20

// Inline, a file is an inlineFile and a dir is a list of inlineEntry.
type (
	inlineFile struct {
		Name       string `json:"name"`
		Content    []byte `json:"content"`
		Executable bool   `json:"executable"`
	}
	inlineEntry struct { // a folder, if it has neither content nor a link
		Path       string  `json:"path"`
		Content    []byte  `json:"content"`
		Executable bool    `json:"executable"`
		Link       *string `json:"link"`
	}
)

// InlineType returns t with each file and dir as a value that holds its content.
func InlineType(t *value.Type) *value.Type {
	if !In(t) {
		return t
	}
	of := func(kind value.Kind, elem *value.Type) *value.Type { return &value.Type{Kind: kind, Elem: elem} }
	word, content := of(value.String, nil), of(value.List, of(value.U8, nil))
	executable := value.Field{Name: "executable", Type: of(value.Option, of(value.Bool, nil))}
	switch t.Kind {
	case value.File:
		return &value.Type{Kind: value.Record, Fields: []value.Field{{Name: "name", Type: of(value.Option, word)}, {Name: "content", Type: content}, executable}}
	case value.Dir:
		return of(value.List, &value.Type{Kind: value.Record, Fields: []value.Field{
			{Name: "path", Type: word}, {Name: "content", Type: of(value.Option, content)}, executable, {Name: "link", Type: of(value.Option, word)}}})
	}
	inline := of(t.Kind, InlineType(t.Elem))
	for _, f := range t.Fields {
		inline.Fields = append(inline.Fields, value.Field{Name: f.Name, Type: InlineType(f.Type)})
	}
	return inline
}

// A conversion replaces one file or dir of a value. at is its JSON path.
type conversion func(kind value.Kind, at string, v value.Value) (any, error)

// within converts each file and dir of t in v, which is a value of the type held: t, or its InlineType.
func (c conversion) within(t, held *value.Type, at string, v value.Value) (out value.Value, err error) {
	if !In(t) {
		return v, nil
	}
	var parts [][]byte
	add := func(t, held *value.Type, at string, v value.Value) {
		if err == nil {
			v, err = c.within(t, held, at, v)
			parts = append(parts, v)
		}
	}
	switch t.Kind {
	case value.File, value.Dir:
		converted, err := c(t.Kind, strings.TrimPrefix(at, "."), v)
		if err != nil {
			return nil, err
		}
		return json.Marshal(converted)
	case value.Option:
		if bytes.Equal(v, value.Null) {
			return v, nil
		}
		_, payload := v.Case(held)
		payload, err = c.within(t.Elem, held.Elem, at, payload)
		return value.Some(t, payload), err
	case value.Variant, value.Result:
		name, payload := v.Case(held)
		i := t.Index(name)
		if t.Fields[i].Type == nil {
			return v, nil
		}
		payload, err = c.within(t.Fields[i].Type, held.Fields[i].Type, at+"."+name, payload)
		return fmt.Appendf(nil, `{%q:%s}`, name, payload), err
	case value.List:
		for element := range v.Elements(held) {
			add(t.Elem, held.Elem, at+"["+strconv.Itoa(len(parts))+"]", element)
		}
	default:
		for i, member := range v.Members(held) {
			if add(t.Fields[i].Type, held.Fields[i].Type, at+"."+t.Fields[i].Name, member); err == nil && t.Kind == value.Record {
				parts[i] = fmt.Appendf(nil, `%q:%s`, t.Fields[i].Name, parts[i])
			}
		}
	}
	return slices.Concat(v[:1], bytes.Join(parts, []byte(",")), v[len(v)-1:]), err
}

// Unpack reads JSON of t's InlineType, writes each file and dir into a new
// folder, and returns the value of t that has their handles. No error names a folder.
func Unpack(ctx context.Context, t *value.Type, data []byte, folder func() (string, error)) (value.Value, error) {
	inline := InlineType(t)
	v, err := value.Parser{}.Parse(ctx, inline, data)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	} else if !In(t) {
		return v, nil
	}
	u := unpacker{folder: folder}
	if v, err = conversion(u.unpack).within(t, inline, "", v); err != nil {
		return nil, err
	}
	return value.Parser{}.Parse(ctx, t, v) // for the one spelling of each handle
}

type unpacker struct {
	folder  func() (string, error)
	created int
}

func (u *unpacker) unpack(kind value.Kind, at string, v value.Value) (any, error) {
	top, entries := "dir", []inlineEntry{}
	if kind == value.File {
		f := inlineFile{Name: "file"}
		if err := json.Unmarshal(v, &f); err != nil {
			return nil, err
		} else if strings.Contains(f.Name, "/") {
			return nil, fault.Invalid("%s: the name %.80q has a folder in it", at, f.Name)
		}
		top, entries = f.Name, append(entries, inlineEntry{Path: f.Name, Content: f.Content, Executable: f.Executable})
	} else if err := json.Unmarshal(v, &entries); err != nil {
		return nil, err
	}
	dir, err := u.folder()
	made := filepath.Join(dir, top)
	if err == nil && kind == value.Dir {
		dir, err = made, errors.Join(u.count(), withoutPath(os.Mkdir(made, 0o755)))
	}
	if err == nil {
		err = u.write(dir, entries)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, withoutPath(err))
	}
	return Made(made), nil
}

func (u *unpacker) count() error {
	if u.created++; u.created > MaxCreated {
		return fault.Invalid("the input has more than %d files and folders", MaxCreated)
	}
	return nil
}

// write makes every folder before any file or link, so nothing is written through a link.
func (u *unpacker) write(dir string, entries []inlineEntry) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	folders := map[string]bool{".": true}
	for _, e := range entries {
		if err := e.check(); err != nil {
			return err
		}
		folder := path.Dir(e.Path)
		if e.Content == nil && e.Link == nil {
			folder = e.Path
		}
		for above := folder; !folders[above]; above = path.Dir(above) {
			if folders[above], err = true, u.count(); err != nil {
				return err
			}
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) { // each after those above it
		if err := root.MkdirAll(folder, 0o755); err != nil {
			return blame(folder, err)
		}
	}
	for _, e := range entries {
		if e.Content == nil && e.Link == nil {
			continue
		}
		if err := u.count(); err != nil {
			return err
		}
		if err := e.create(root); err != nil {
			return blame(e.Path, err)
		}
	}
	return nil
}

func (e inlineEntry) check() error {
	const longest = 1024
	unfit := func(part string) bool { return strings.Contains(part, "\x00") || !filename.Host.Holds(part) }
	switch {
	case !fs.ValidPath(e.Path) || e.Path == "." || len(e.Path) > longest || slices.ContainsFunc(strings.Split(e.Path, "/"), unfit):
		return fault.Invalid(`%.80q is not a plain relative path of at most %d bytes, such as "src/main.go"`, e.Path, longest)
	case e.Link != nil && e.Content != nil:
		return fault.Invalid("%.80q has both content and a link", e.Path)
	case e.Link != nil && !LinkStaysInside(e.Path, *e.Link):
		return fault.Invalid("%.80q is a link that could lead out of its folder", e.Path)
	}
	return nil
}

func (e inlineEntry) create(root *os.Root) error {
	if e.Link != nil {
		return root.Symlink(filepath.FromSlash(*e.Link), e.Path)
	}
	mode := fs.FileMode(0o644)
	if e.Executable {
		mode = 0o755
	}
	f, err := root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(e.Content)
	return errors.Join(withoutPath(err), withoutPath(f.Close()))
}

// blame tells the input's errors from the machine's.
func blame(name string, err error) error {
	switch {
	case errors.Is(err, fs.ErrExist):
		return fault.Invalid("%.80q is given twice, or is also a folder", name)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return fault.Invalid("%.80q has too long a name", name)
	}
	return err
}

// pack returns v with the content of each file and dir in place of its handle.
func (f Filter) pack(ctx context.Context, t *value.Type, v value.Value) (value.Value, error) {
	const perEntry = 64 // about the JSON around one
	room := int64(maxPacked)
	return conversion(func(kind value.Kind, _ string, v value.Value) (any, error) {
		var h Handle
		if err := json.Unmarshal(v, &h); err != nil {
			return nil, err
		}
		entries := []inlineEntry{}
		err := f.Walk(ctx, h, func(e Entry) (err error) {
			if e.Name == "." {
				e.Name = filepath.Base(h.Path())
			}
			if room -= e.Size + int64(perEntry+len(e.Name)+len(e.Link)); room < 0 {
				return fault.Failed("the function ran, but its files are past the limit of %s for one response; use cordon call --out", text.Size(maxPacked))
			}
			if !utf8.ValidString(e.Name) || !utf8.ValidString(e.Link) {
				return fault.Failed("the function ran, but JSON cannot hold the name or link of %.80q; use cordon call --out", e.Name)
			}
			entry := inlineEntry{Path: e.Name, Executable: e.Mode == 0o755}
			if e.Mode.IsRegular() {
				entry.Content, err = readWhole(e)
			} else if !e.Mode.IsDir() {
				entry.Link = &e.Link
			}
			entries = append(entries, entry)
			return err
		})
		if err != nil || kind == value.Dir {
			return entries, err
		}
		return inlineFile{entries[0].Path, entries[0].Content, entries[0].Executable}, nil
	}).within(t, t, "", v)
}

func readWhole(e Entry) ([]byte, error) {
	f, err := e.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content := make([]byte, e.Size)
	_, err = io.ReadFull(f, content)
	return content, err
}
