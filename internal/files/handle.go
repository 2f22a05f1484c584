// Package files is the host's side of file and dir values: what the caller lets
// in, how a program streams it, and how a result is delivered.
//
// In a value, a file or dir is a Handle. No task ever sees or writes one: each
// sandbox swaps handles for names of its own on the way in, and back on the way out.
package files

import (
	"context"
	"strings"

	"example.com/cordon/internal/value"
)

// A Handle names a file or folder on the host.
type Handle string

const (
	callers = "caller:"
	steps   = "step:"
)

// Made returns the handle of what a step wrote at path, in scratch space.
func Made(path string) Handle { return Handle(steps + path) }

// Given returns the handle of one of the caller's own files, which a Filter applies to.
func Given(path string) Handle { return Handle(callers + path) }

// Path returns where the file or folder is.
func (h Handle) Path() string {
	_, path, _ := strings.Cut(string(h), ":")
	return path
}

// IsGiven reports whether h is one of the caller's own files.
func (h Handle) IsGiven() bool { return strings.HasPrefix(string(h), callers) }

// In reports whether a value of type t can hold a file or dir.
func In(t *value.Type) bool { return t.Has(value.File, value.Dir) }

// A Swap gives the new name of a file or dir. at is its JSON path in the value.
type Swap func(kind value.Kind, at, name string) (string, error)

// Rename returns v with each file and dir renamed.
func Rename(ctx context.Context, t *value.Type, v value.Value, swap Swap) (value.Value, error) {
	if !In(t) {
		return v, nil
	}
	return value.Parser{Bulk: swap}.Parse(ctx, t, v)
}
