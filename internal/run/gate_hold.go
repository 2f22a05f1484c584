package run

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"sync"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/value"
)

// holdResult holds each file in a result, and the result itself unless it is only a file or dir.
func (g *gate) holdResult(ctx context.Context, t *value.Type, result value.Value) error {
	if t == nil {
		return nil
	}
	held := map[string]string{} // as in a delivery, what is named twice is copied once
	result, err := files.Rename(ctx, t, result, func(_ value.Kind, at, handle string) (string, error) {
		if held[handle] != "" {
			return held[handle], nil
		}
		origin := path.Join("out", files.PathOf(at))
		if t.Kind == value.File {
			origin = path.Join("out", filepath.Base(files.Handle(handle).Path()))
		}
		held[handle] = origin
		return origin, g.holdTree(ctx, origin, files.Handle(handle))
	})
	if err != nil || t.Kind == value.File || t.Kind == value.Dir {
		return err
	}
	return g.holdBytes("result.json", fmt.Appendf(nil, "%s\n", result))
}

// holdTree holds each file that h has.
func (g *gate) holdTree(ctx context.Context, origin string, h files.Handle) error {
	filter := g.space.Filter
	filter.Notice = g.events.Notice
	var links []string
	err := filter.Walk(ctx, h, func(e files.Entry) error {
		name := path.Join(origin, e.Name)
		if !e.Mode.IsRegular() {
			if e.Link != "" {
				links = append(links, name)
			}
			return nil
		}
		from, err := e.Open()
		if err != nil {
			return err
		}
		defer from.Close()
		return g.hold(name, from)
	})
	if links != nil {
		g.events.Notice("left out of the output, links, which no gate passes: %s", files.Some(links))
	}
	return err
}

func (g *gate) holdBytes(origin string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return g.hold(origin, bytes.NewReader(data))
}

func (g *gate) hold(origin string, from io.Reader) error {
	_, err := g.held.Hold(origin, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	})
	return err
}

// A capped keeps the first few megabytes that are written to it, from any goroutine.
type capped struct {
	mu   sync.Mutex
	data []byte
}

func (c *capped) Write(p []byte) (int, error) {
	const most = 4 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if room := most - len(c.data); len(p) <= room {
		c.data = append(c.data, p...)
	} else if room >= 0 {
		c.data = append(append(c.data, p[:room]...), "\n[the rest is dropped]\n"...)
	}
	return len(p), nil
}

func (c *capped) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data
}
