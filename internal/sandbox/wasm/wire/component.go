package wire

import (
	"bytes"

	"example.com/cordon/internal/value"
)

// MaxSignature is more JSON than a Signature takes within the limits on types.
const MaxSignature = 8 << 20

// A Signature answers an Export frame, as JSON.
type Signature struct {
	Export  string // in full
	Type    value.Func
	Imports []string // the interfaces that were linked to the host's functions
}

// IsComponent reports whether a binary's header is that of a component.
func IsComponent(binary []byte) bool {
	return len(binary) >= 8 && bytes.Equal(binary[6:8], []byte{1, 0})
}
