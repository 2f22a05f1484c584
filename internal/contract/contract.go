package contract

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Contract is a checked Spec. Nothing reached through it may be changed.
type Contract struct {
	spec     Spec
	encoded  []byte
	identity digest.Digest
	funcs    []*Func
}

// A Func is a checked function, with its names resolved.
type Func struct {
	Name     string
	Identity digest.Digest
	Type     value.Func
	Input    *value.Type // the record of its parameters, where input paths start
	Steps    []*Node     // sorted by name
	// Returns has the result's one path or, if ByField, one for each field of the result.
	Returns  []*Path
	ByField  bool
	Parallel bool // as its contract is

	Description string        // the author's words
	Stores      []*NamedStore // those that its steps use, sorted by name
	Pseudonyms  bool          // whether a call needs the key of pseudonyms
}

// A Node is a checked step.
type Node struct {
	Name       string
	Index      int    // its place in Func.Steps
	TaskName   string // empty for a get or put
	Task       Task
	Store      *NamedStore // set exactly when Task.Kind is Get or Put
	Services   []Endpoint
	Args       []Operand   // in the order of the task's parameters
	When, Each *Path       // or nil
	Type       *value.Type // of the step's value: a list, if it has Each
	// Quarantined is whether the step is at tier 2 or 3, or is fed by one that is.
	Quarantined bool
}

// An Operand is a checked Arg: Path, or else Const.
type Operand struct {
	Path  *Path
	Const value.Value
}

// An Endpoint is a checked Service.
type Endpoint struct {
	Service
	Parsed policy.Service
	Name   string // the author's, which is no evidence of anything
}

// A NamedStore is a checked Store. A contract has one for each name.
type NamedStore struct {
	Store
	Name   string
	digest digest.Digest
}

// Outward reports whether the step can be noticed outside its call: it may call a service, or it is a put.
func (n *Node) Outward() bool { return len(n.Services) > 0 || n.Task.Kind == Put }

// Paths returns every path that the step reads.
func (n *Node) Paths() []*Path {
	paths := []*Path{n.When, n.Each}
	for _, arg := range n.Args {
		paths = append(paths, arg.Path)
	}
	return slices.DeleteFunc(paths, func(p *Path) bool { return p == nil })
}

// New checks spec, which the caller must not change afterwards. A flaw is an *Error.
func New(spec Spec) (*Contract, error) { return newContract(spec, maxLimits.Timeout) }

func newContract(spec Spec, maxTimeout time.Duration) (*Contract, error) {
	funcs, err := check(spec, maxTimeout)
	if err != nil {
		return nil, err
	}
	encoded := Canonical(spec)
	if len(encoded) > MaxEncoded {
		return nil, errTooLarge
	}
	return &Contract{spec: spec, encoded: encoded, identity: digest.Of(encoded), funcs: funcs}, nil
}

var errTooLarge error = &Error{Err: fmt.Errorf("the contract is larger than the limit of %s", text.Size(MaxEncoded))}

// Decode reads and checks contract.cbor. Of all the ways to write a contract
// in CBOR it accepts one, so that a contract has one identity.
func Decode(data []byte) (*Contract, error) {
	if len(data) > MaxEncoded {
		return nil, errTooLarge
	}
	var spec Spec
	if err := decoder.Unmarshal(data, &spec); err != nil {
		// A newer format has keys that this one lacks: name it as the cause.
		var header struct {
			Format int `cbor:"format"`
		}
		if lenient.Unmarshal(data, &header) == nil && header.Format > LatestFormat {
			return nil, formatError(header.Format)
		}
		return nil, fmt.Errorf("not a contract: %w", err)
	}
	c, err := New(spec)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(c.encoded, data) {
		return nil, errors.New("the contract is not in its one canonical encoding; build it with cordon build")
	}
	return c, nil
}

func formatError(format int) error {
	return key{}.errorf("the contract has format %d, and this release of Cordon reads formats %d to %d", format, Format, LatestFormat)
}

// Name returns the name that the author gave the contract.
func (c *Contract) Name() string { return c.spec.Name }

// Version returns the author's name for this version, or "". It must be escaped for display.
func (c *Contract) Version() string { return c.spec.Version }

// Description returns the author's words on the contract, or "". They must be escaped for display.
func (c *Contract) Description() string { return c.spec.Description }

// Parallel reports whether its steps may overlap.
func (c *Contract) Parallel() bool { return c.spec.Parallel }

// Identity returns the SHA-256 of the contract's encoding.
func (c *Contract) Identity() digest.Digest { return c.identity }

// Encoded returns contract.cbor.
func (c *Contract) Encoded() []byte { return bytes.Clone(c.encoded) }

// Funcs returns the functions, sorted by name.
func (c *Contract) Funcs() []*Func { return c.funcs }

// Tasks returns the tasks by name.
func (c *Contract) Tasks() map[string]Task { return maps.Clone(c.spec.Tasks) }

// Blobs returns the digests of the blobs that the contract names, sorted.
func (c *Contract) Blobs() []digest.Digest {
	var blobs []digest.Digest
	for _, task := range c.spec.Tasks {
		blobs = append(blobs, task.Wasm, task.Files)
	}
	slices.Sort(blobs)
	return slices.DeleteFunc(slices.Compact(blobs), func(d digest.Digest) bool { return d == "" })
}

var (
	encoder = must(cbor.CoreDetEncOptions().EncMode())
	lenient = must(cbor.DecOptions{MaxNestedLevels: 4 * value.MaxDepth}.DecMode())
	decoder = must(cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TagsMd:            cbor.TagsForbidden,
		MaxNestedLevels:   4 * value.MaxDepth,
		MaxArrayElements:  value.MaxNodes,
		MaxMapPairs:       value.MaxNodes,
	}.DecMode())
)

// Canonical returns the deterministic CBOR of plain data, to be stored or hashed.
func Canonical(v any) []byte { return must(encoder.Marshal(v)) }

// must is for errors that only a mistake in this program can cause.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
