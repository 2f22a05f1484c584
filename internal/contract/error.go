package contract

import (
	"fmt"
	"strings"
)

// An Error is a flaw in a Spec.
type Error struct {
	// Key is the place of the flaw, as the key of cordon.toml that would hold
	// it: {"functions", "quote", "steps", "cost", "args", "grams"}.
	Key []string
	Err error
}

// Error names the innermost step, task, service, store or function, and the flaw.
func (e *Error) Error() string {
	at := e.Key
	if len(at) >= 4 && at[2] == "steps" {
		at = at[2:]
	}
	if len(at) < 2 {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s %.70q: %v", strings.TrimSuffix(at[0], "s"), at[1], e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// A key builds the Key of an Error.
type key []string

func (k key) at(parts ...string) key { return append(k[:len(k):len(k)], parts...) }

func (k key) errorf(format string, args ...any) error {
	return &Error{Key: k, Err: fmt.Errorf(format, args...)}
}
