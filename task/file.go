package task

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// A File is a value of the WIT type file: bulk data that the host holds, and
// that the task streams. It is a handle, and says nothing of the caller's paths.
type File string

// Open streams the file's content. Close it when done.
func (f File) Open() (io.ReadCloser, error) {
	return fileRequest(http.MethodGet, string(f), nil)
}

// CreateFile makes a file of all that write writes. If the function returns
// that file, the caller gets it under this name, which has no folder in it.
// What a task creates counts against its max-output.
func CreateFile(name string, write func(io.Writer) error) (File, error) {
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	answer, err := fileRequest(http.MethodPut, name, r)
	if err != nil {
		return "", err
	}
	defer answer.Close()
	handle, err := io.ReadAll(answer)
	return File(handle), err
}

// fileRequest uses the host's one import, which serves this scheme itself.
func fileRequest(method, name string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequest(method, "cordon-file:"+url.PathEscape(name), body)
	if err != nil {
		return nil, err
	}
	response, err := transport{}.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("file %q: %w", name, err)
	}
	return response.Body, nil
}
