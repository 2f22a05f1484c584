// Package contract defines what an author publishes and checks it. It does no I/O.
//
// A Spec is a claim that anyone can write. A Contract is a Spec that passed
// every check, and only New and Decode make one.
package contract

import (
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/value"
)

// The versions of the contract encoding. A contract has the lowest that can hold it,
// so that one which uses nothing new keeps its bytes and digests.
const (
	Format       = 1
	LatestFormat = 2 // adds Parallel, views, stores, and the author's words
)

// NeededFormat returns the version that s must have.
func (s Spec) NeededFormat() int {
	needs := s.Parallel || len(s.Stores) > 0 || s.Version != "" || s.Description != ""
	for _, f := range s.Functions {
		needs = needs || f.Description != "" || hasView(f.Returns)
		for _, path := range f.ReturnsFields {
			needs = needs || hasView(path)
		}
		for _, step := range f.Steps {
			for _, arg := range step.Args {
				needs = needs || hasView(arg.Path)
			}
		}
	}
	if needs {
		return LatestFormat
	}
	return Format
}

// A Spec is the content of contract.cbor. Every default is written out.
type Spec struct {
	Format    int                 `cbor:"format"`
	Name      string              `cbor:"name"`
	Services  map[string]Service  `cbor:"services,omitempty"`
	Tasks     map[string]Task     `cbor:"tasks,omitempty"`
	Functions map[string]Function `cbor:"functions"`
	// Parallel is the author's statement that steps may run in any order that the wiring allows.
	Parallel bool             `cbor:"parallel,omitempty"`
	Stores   map[string]Store `cbor:"stores,omitempty"`
	// Version and Description are the author's words. Nothing verifies them, and they must be escaped for display.
	Version     string `cbor:"version,omitempty"`
	Description string `cbor:"description,omitempty"`
}

// A Store is a map that lasts between calls.
type Store struct {
	Key     *value.Type   `cbor:"key"`
	Value   *value.Type   `cbor:"value"`
	TTL     time.Duration `cbor:"ttl,omitempty"` // how long an entry lasts; absent for ever
	MaxSize int64         `cbor:"max-size"`
}

// A Service is an outside endpoint. Its lists are sorted, with no repeats.
type Service struct {
	URL     string   `cbor:"url"`               // in normal form
	Methods []string `cbor:"methods,omitempty"` // upper case; absent for any
	Secrets []string `cbor:"secrets,omitempty"` // names that the caller must grant
}

// A Kind is a way to run a task.
type Kind string

// The kinds of task.
const (
	Program   Kind = "program"
	Component Kind = "component"
	VM        Kind = "vm"
)

// The kinds of the task of a step that uses a store. The host performs them, and no Spec's task has one.
const (
	Get Kind = "get"
	Put Kind = "put"
)

// A Task is a piece of untrusted code, with what it may use.
type Task struct {
	Kind     Kind          `cbor:"kind"`
	Type     value.Func    `cbor:"type"`
	Wasm     digest.Digest `cbor:"wasm,omitempty"`
	Services []string      `cbor:"services,omitempty"` // sorted keys of Spec.Services
	Limits   Limits        `cbor:"limits"`

	// For a component: the function to call, "ns:pkg/iface@1.0.0#fn" or "fn".
	Export string `cbor:"export,omitempty"`

	// For a VM.
	Command []string      `cbor:"command,omitempty"`
	Image   string        `cbor:"image,omitempty"` // [REPOSITORY@]DIGEST; absent for the base image
	Files   digest.Digest `cbor:"files,omitempty"` // a tar, seen at /task
	CPUs    int           `cbor:"cpus,omitempty"`
	Disk    int64         `cbor:"disk,omitempty"`
	Tier    policy.Tier   `cbor:"tier,omitempty"`
}

// Limits cap one step. See DefaultLimits.
type Limits struct {
	Timeout     time.Duration `cbor:"timeout"`
	Memory      int64         `cbor:"memory"`
	MaxRequests int64         `cbor:"max-requests"` // 0 exactly when the task has no services
	MaxOutput   int64         `cbor:"max-output"`
}

// A Function is what a caller can call: steps, wired by paths.
type Function struct {
	Type  value.Func      `cbor:"type"`
	Steps map[string]Step `cbor:"steps,omitempty"`
	// Returns is the path of the result, or ReturnsFields has a path for each
	// field of a record result. A function with no result has neither.
	Returns       string            `cbor:"returns,omitempty"`
	ReturnsFields map[string]string `cbor:"returns-fields,omitempty"`
	Description   string            `cbor:"description,omitempty"` // as in Spec
}

// A Step is one use of a task or of a store.
type Step struct {
	Task string         `cbor:"task,omitempty"`
	Args map[string]Arg `cbor:"args,omitempty"` // one for each of the task's parameters
	When string         `cbor:"when,omitempty"`
	Each string         `cbor:"each,omitempty"`

	// In place of Task, Get or Put names a store. Args then has "key", and for a put "value".
	Get     string        `cbor:"get,omitempty"`
	Put     string        `cbor:"put,omitempty"`
	Timeout time.Duration `cbor:"timeout,omitempty"`
}

// An Arg is either a path or a constant.
type Arg struct {
	Path  string `cbor:"path,omitempty"`
	Const string `cbor:"const,omitempty"` // a value.Value: canonical JSON
}
