package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/text"
)

// This file is /files and the service filesystem.Filesystem. Every path is the guest's, and only the guest opens it.

// maxUploads bounds the files of one request, and so its answer.
const maxUploads = 10_000

func (c *call) files() cordon.Files { return c.box.vm.Files(c.user) }

func (c *call) locate(name string) string { return c.box.locate(c.user, name) }

func (c *call) download() error {
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	return c.files().Read(c.ctx, c.locate(c.r.URL.Query().Get("path")), c)
}

// Write sends a part of a download.
func (c *call) Write(p []byte) (int, error) {
	c.sent = true
	return c.w.Write(p)
}

func (c *call) upload() error {
	body, err := c.content()
	if err != nil {
		return err
	}
	var written []object
	write := func(name string, content io.Reader) error {
		if name == "" || len(written) == maxUploads {
			return invalid("each file needs a path, and one request can have at most %d", maxUploads)
		}
		info, err := c.files().Write(c.ctx, c.locate(name), sent{content})
		written = append(written, object{"name": path.Base(info.Path), "path": info.Path, "type": "file"})
		return err
	}
	name := c.r.URL.Query().Get("path")
	if kind, params, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		err = eachPart(multipart.NewReader(body, params["boundary"]), name, write)
	} else {
		err = write(name, body)
	}
	if err != nil {
		return err
	}
	answer(c.w, http.StatusOK, written)
	return nil
}

// sent is a client's content, whose errors are the client's.
type sent struct{ io.Reader }

func (s sent) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself is a whole file
		err = badUpload(err)
	}
	return n, err
}

func badUpload(err error) error {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusInsufficientStorage, "the upload is larger than the sandbox's disk, of %s", text.Size(over.Limit))
	}
	return invalid("the upload: %v", err)
}

// content returns an upload's body, expanded, and no more of it than the disk could hold.
func (c *call) content() (body io.ReadCloser, err error) {
	for name := range c.r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return nil, unsupported("metadata on a file")
		}
	}
	limit := c.box.template.Command.Disk
	if c.r.ContentLength > limit {
		return nil, badUpload(&http.MaxBytesError{Limit: limit})
	}
	switch encoding := c.r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
		body = c.r.Body
	case "gzip":
		if body, err = gzip.NewReader(c.r.Body); err != nil {
			return nil, badUpload(err)
		}
	default:
		return nil, unsupported("the encoding %.40q", encoding)
	}
	return http.MaxBytesReader(nil, body, limit), nil
}

// eachPart writes each file of a form, under its own name. If first is set, that is the name of the first.
func eachPart(form *multipart.Reader, first string, write func(string, io.Reader) error) error {
	for n := 0; ; n++ {
		part, err := form.NextRawPart()
		if err == io.EOF && n > 0 { // a form that is cut short has an error that wraps io.EOF
			return nil
		} else if err != nil {
			return badUpload(err)
		}
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // FileName would drop its folders
		if err := write(cmp.Or(first, formEscapes.Replace(params["filename"])), part); err != nil {
			return err
		}
		first = ""
	}
}

// formEscapes undoes what a form does to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

type entry struct {
	Name        string    `json:"name"`
	Path        string    `json:"path"`
	Type        string    `json:"type"`
	Size        int64     `json:"size"`
	Mode        uint32    `json:"mode"`
	Permissions string    `json:"permissions"`
	Owner       string    `json:"owner"`
	Group       string    `json:"group"`
	Modified    time.Time `json:"modifiedTime"`
	IsLink      bool      `json:"isSymlink,omitempty"`
	Link        string    `json:"symlinkTarget,omitempty"`
}

func entryOf(info cordon.FileInfo) entry {
	e := entry{path.Base(info.Path), info.Path, "FILE_TYPE_FILE", info.Size, uint32(info.Mode.Perm()), info.Mode.String(),
		info.Owner, info.Group, info.Modified.UTC(), info.Mode&fs.ModeSymlink != 0, info.Link}
	if info.Mode.IsDir() {
		e.Type = "FILE_TYPE_DIRECTORY"
	} else if e.IsLink {
		e.Type = "FILE_TYPE_SYMLINK"
	}
	if year := e.Modified.Year(); year < 1 || year > 9999 { // which the protocol cannot express
		e.Modified = time.Time{}
	}
	return e
}

func oneEntry(info cordon.FileInfo, err error) (object, error) {
	return object{"entry": entryOf(info)}, err
}

type atPath struct {
	Path  string
	Depth uint16
}

func (c *call) stat(at atPath) (object, error) {
	return oneEntry(c.files().Stat(c.ctx, c.locate(at.Path)))
}

func (c *call) makeDir(at atPath) (object, error) {
	return oneEntry(c.files().Mkdir(c.ctx, c.locate(at.Path)))
}

func (c *call) move(m struct{ Source, Destination string }) (object, error) {
	if m.Source == "" || m.Destination == "" {
		return nil, invalid("a move needs two paths")
	}
	return oneEntry(c.files().Move(c.ctx, c.locate(m.Source), c.locate(m.Destination)))
}

func (c *call) listDir(at atPath) (object, error) {
	if err := c.turnToList(); err != nil {
		return nil, err
	}
	all, err := c.files().List(c.ctx, c.locate(at.Path), max(int(at.Depth), 1))
	entries := []entry{}
	for _, info := range all {
		entries = append(entries, entryOf(info))
	}
	return object{"entries": entries}, err
}

func (c *call) remove(at atPath) (object, error) {
	if at.Path == "" {
		return nil, invalid("name the path to remove")
	}
	if err := c.files().Remove(c.ctx, c.locate(at.Path)); !errors.Is(err, fs.ErrNotExist) {
		return object{}, err
	}
	return object{}, nil
}
