package value

import (
	"bytes"
	"encoding/base64"
	"iter"
	"strconv"
)

// This file takes values apart and puts them together. It relies on their
// being canonical values of the given type, and copies as little as it can.

// Members returns the fields of a record or tuple, in order.
func (v Value) Members(t *Type) []Value {
	parts := make([]Value, 0, len(t.Fields))
	for member := range members(v) {
		if t.Kind == Record {
			member = member[len(t.Fields[len(parts)].Name)+len(`"":`):]
		}
		parts = append(parts, member)
	}
	return parts
}

// Elements yields the elements of a list.
func (v Value) Elements(t *Type) iter.Seq[Value] {
	if t.Elem.Kind != U8 {
		return members(v)
	}
	return func(yield func(Value) bool) {
		data, _ := base64.StdEncoding.AppendDecode(nil, v[1:len(v)-1])
		for _, b := range data {
			if !yield(Value(strconv.Itoa(int(b)))) {
				return
			}
		}
	}
}

// Case returns the case that an option, result or variant holds, and its
// payload, which is Null if it has none.
func (v Value) Case(t *Type) (name string, payload Value) {
	switch {
	case t.Kind == Option && v[0] == 'n':
		return "none", Null
	case t.Kind == Option && t.Elem.Kind != Option:
		return "some", v
	case v[0] == '"':
		return string(v[1 : len(v)-1]), Null
	}
	colon := bytes.IndexByte(v, ':')
	return string(v[2 : colon-1]), v[colon+1 : len(v)-1]
}

// Some returns the option of type t that holds v.
func Some(t *Type, v Value) Value {
	if t.Elem.Kind != Option {
		return v
	}
	return NewRecord([]Field{{Name: "some"}}, []Value{v})
}

// NewRecord returns the record with these fields and values.
func NewRecord(fields []Field, values []Value) Value {
	out := []byte{'{'}
	for i, f := range fields {
		out = append(appendKey(out, i, f.Name), values[i]...)
	}
	return append(out, '}')
}

// NewList returns the list of type t with these elements, or an error once it
// would pass MaxSize.
func NewList(t *Type, elements iter.Seq[Value]) (Value, error) {
	if t.Elem.Kind == U8 {
		var data []byte
		for element := range elements {
			if data = append(data, byteOf(element)); base64.StdEncoding.EncodedLen(len(data))+len(`""`) > MaxSize {
				return nil, errTooLarge
			}
		}
		return appendBase64(nil, data), nil
	}
	out := []byte{'['}
	for element := range elements {
		if out = appendComma(out, len(out)-1); len(out)+len(element)+len("]") > MaxSize {
			return nil, errTooLarge
		}
		out = append(out, element...)
	}
	return append(out, ']'), nil
}

// members yields what stands between the commas of an array or object.
func members(v Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		start, depth, last := 1, 0, len(v)-1
		for i := 1; i < last; i++ {
			switch v[i] {
			case '"':
				i = endOfString(v, i)
			case '[', '{':
				depth++
			case ']', '}':
				depth--
			case ',':
				if depth == 0 {
					if !yield(v[start:i:i]) {
						return
					}
					start = i + 1
				}
			}
		}
		if start < last {
			yield(v[start:last:last])
		}
	}
}

// endOfString returns the index of the quote that closes the one at open.
func endOfString(v Value, open int) int {
	for i := open; ; {
		i += 1 + bytes.IndexByte(v[i+1:], '"')
		if backslashes := i - len(bytes.TrimRight(v[:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}

func byteOf(digits Value) (b byte) {
	for _, d := range digits {
		b = b*10 + d - '0'
	}
	return b
}

func appendComma(out []byte, before int) []byte {
	if before > 0 {
		return append(out, ',')
	}
	return out
}

// appendName quotes a name that needs no escapes.
func appendName(out []byte, name string) []byte {
	return append(append(append(out, '"'), name...), '"')
}

func appendKey(out []byte, before int, name string) []byte {
	return append(appendName(appendComma(out, before), name), ':')
}

func appendBase64(out, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), data), '"')
}
