package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// MaxCreated is the most files that one run of a program may create.
const MaxCreated = 10_000

// A Stream serves the files of one run of a program, as requests with the
// scheme cordon-file. The program knows them as "0", "1", ... in the order of
// its arguments, then of their creation, and can name no other.
type Stream struct {
	Next    http.RoundTripper      // carries every other request
	Scratch func() (string, error) // makes a new folder
	Written *atomic.Int64          // by all runs of the step
	Limit   int64                  // on Written

	mu      sync.Mutex
	files   []Handle
	created int
	capped  atomic.Bool
}

// Offer is the Swap for the program's arguments.
func (s *Stream) Offer(_ value.Kind, _, handle string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, Handle(handle))
	return strconv.Itoa(len(s.files) - 1), nil
}

// Resolve is the Swap for the program's result.
func (s *Stream) Resolve(_ value.Kind, _, name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := strconv.Atoi(name)
	if err != nil || i < 0 || i >= len(s.files) {
		return "", fmt.Errorf("%.40q is not a file that the task was given or created", name)
	}
	return string(s.files[i]), nil
}

// Err reports a cap that the program passed, which fails its step even if it carried on.
func (s *Stream) Err() error {
	if s.capped.Load() {
		return fault.Cap.Errorf("the task's files passed its max-output of %s, or the limit of %d files", text.Size(s.Limit), MaxCreated)
	}
	return nil
}

// RoundTrip reads a file on GET, and creates one on PUT. Errors go to the
// program, so they never name a path on the host.
func (s *Stream) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "cordon-file" {
		return s.Next.RoundTrip(req)
	}
	var body io.ReadCloser
	name, err := url.PathUnescape(req.URL.Opaque)
	switch {
	case err != nil:
	case req.Method == http.MethodGet:
		body, err = s.open(name)
	case req.Method == http.MethodPut:
		body, err = s.create(req.Context(), name, req.Body)
	default:
		err = errors.New("a file can only be read or created")
	}
	if err != nil {
		return nil, withoutPath(err)
	}
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: body}, nil
}

func withoutPath(err error) error {
	if onPath, ok := errors.AsType[*os.PathError](err); ok {
		return onPath.Err
	}
	return err
}

type anonymous struct{ io.ReadCloser }

func (a anonymous) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	return n, withoutPath(err)
}

func (s *Stream) open(name string) (io.ReadCloser, error) {
	handle, err := s.Resolve(value.File, "", name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(Handle(handle).Path())
	return anonymous{f}, err
}

func (s *Stream) create(ctx context.Context, name string, content io.Reader) (io.ReadCloser, error) {
	if name == "" || name == "." || name == ".." || len(name) > 200 || !utf8.ValidString(name) || strings.ContainsAny(name, `/\`) || text.Escape(name) != name {
		return nil, errors.New("a file's name must be at most 200 bytes of plain text, with no folder")
	}
	s.mu.Lock()
	s.created++
	tooMany := s.created > MaxCreated
	s.mu.Unlock()
	if tooMany {
		s.capped.Store(true)
		return nil, s.Err()
	}
	dir, err := s.Scratch()
	if err != nil {
		return nil, fmt.Errorf("the host has no scratch space: %w", withoutPath(err))
	}
	f, err := os.OpenFile(filepath.Join(dir, filename.Host.Mend(name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if content != nil {
		_, err = io.Copy(metered{f, s}, content)
	}
	if err = errors.Join(err, f.Close(), ctx.Err()); err != nil {
		return nil, err
	}
	number, err := s.Offer(value.File, "", string(Made(f.Name())))
	return io.NopCloser(strings.NewReader(number)), err
}

type metered struct {
	w io.Writer
	s *Stream
}

func (m metered) Write(p []byte) (int, error) {
	if m.s.Written.Add(int64(len(p))) > m.s.Limit {
		m.s.capped.Store(true)
		return 0, m.s.Err()
	}
	return m.w.Write(p)
}
