package engine

import (
	"bytes"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// This file has the records that a batch keeps in its tables.

// A result is one step of one row: "=" and its value, "-" if it was skipped, or
// "!", its cause, ":" and its error.
type result struct {
	Outcome
	value value.Value
}

func encodeResult(v value.Value, err error) []byte {
	switch {
	case err != nil:
		return []byte("!" + string(fault.CauseOf(err)) + ":" + err.Error())
	case v == nil:
		return []byte("-")
	default:
		return slices.Concat([]byte("="), v)
	}
}

func decodeResult(record []byte) (r result) {
	switch record[0] {
	case '=':
		r.value = record[1:]
	case '-':
		r.Skipped = true
	default:
		cause, message, _ := bytes.Cut(record[1:], []byte(":"))
		r.Err = fault.Cause(cause).Errorf("%s", message)
	}
	return r
}

func readResult(t Table, row int) (r result) {
	record, err := t.Get(row)
	if record != nil {
		return decodeResult(record)
	}
	if r.Err = err; err == nil {
		r.Err = ErrUnfinished
	}
	return r
}

type spilledBinding struct {
	_       struct{} `cbor:",toarray"`
	Skip    bool
	Args    []value.Value
	Columns [][]value.Value
	Count   int
	Failure []byte
}

// encode leaves out the step's constants, which fill puts back.
func (b *binding) encode(n *contract.Node) []byte {
	for i, arg := range n.Args {
		if arg.Path == nil {
			b.Args[i] = nil
		}
	}
	spilled := spilledBinding{Skip: b.Skip, Args: b.Args, Columns: b.Columns, Count: b.Count}
	if b.err != nil {
		spilled.Failure = encodeResult(nil, b.err)
	}
	return contract.Canonical(spilled)
}

func (b *binding) decode(record []byte) error {
	var spilled spilledBinding
	if err := cbor.Unmarshal(record, &spilled); err != nil {
		return err
	}
	*b = binding{Skip: spilled.Skip, Args: spilled.Args, Columns: spilled.Columns, Count: spilled.Count}
	if spilled.Failure != nil {
		b.err = decodeResult(spilled.Failure).Err
	}
	return nil
}
