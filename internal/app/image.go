package app

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/image"
)

func (a *App) images() *image.Store {
	return image.Open(image.Config{Home: a.home, Cache: a.cache, Notice: a.routine(a.log)})
}

// PullImages fetches the image that a reference names, or every image of the
// bundle at a path. It returns those that are now here, as [REPOSITORY@]DIGEST.
func (a *App) PullImages(ctx context.Context, what string) (pinned []string, err error) {
	wanted := map[string]bool{what: true}
	if strings.HasSuffix(what, ".cordon") || image.IsPath(what) {
		b, err := Open(what)
		if err != nil {
			return nil, err
		}
		clear(wanted)
		for _, f := range b.Functions {
			for _, step := range f.Order {
				wanted[step.Task.Image] = true
			}
		}
		delete(wanted, "")
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		pulled, problem := a.images().Pull(ctx, name)
		if err = errors.Join(err, problem); problem == nil {
			pinned = append(pinned, pulled)
		}
	}
	return pinned, err
}

// ImportImage adds the image in an archive, under name unless that is empty.
func (a *App) ImportImage(ctx context.Context, path, name string) (digest.Digest, error) {
	return a.images().Import(ctx, path, name)
}

// Images lists the images that are here.
func (a *App) Images() ([]image.Image, error) { return a.images().List() }

// RemoveImage removes a name or an image, and reports whether the image is gone.
func (a *App) RemoveImage(what string) (bool, error) { return a.images().Remove(what) }

// pinImage returns the author.Tools.Image of the project in dir.
func (a *App) pinImage(dir string) func(context.Context, string) (string, error) {
	return func(ctx context.Context, what string) (_ string, err error) {
		if image.IsPath(what) && !filepath.IsAbs(what) {
			if what, err = filepath.Abs(filepath.Join(dir, strings.ReplaceAll(what, `\`, "/"))); err != nil {
				return "", err
			}
		}
		return a.images().Pin(ctx, what)
	}
}
