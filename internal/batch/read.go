package batch

import (
	"io"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// A Row is the input of one call.
type Row struct {
	Line int    // where it starts in the file
	JSON []byte // an object of the parameters, for value.Parse; the receiver's to keep
	Err  error  // this row alone is bad
}

// Read gives each row of r to each, in order.
func Read(name string, r io.Reader, params *value.Type, notice func(string, ...any), each func(Row) error) error {
	return fault.Invalid("%s: cannot read rows", name)
}
