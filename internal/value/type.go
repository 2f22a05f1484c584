// Package value has Cordon's structural types and their values. It does no I/O.
package value

import (
	"slices"
	"strings"
)

// A Kind is a form of type, spelled as in WIT.
type Kind string

// The kinds. File and Dir are the opaque types of cordon:fs/types.
const (
	Bool    Kind = "bool"
	U8      Kind = "u8"
	U16     Kind = "u16"
	U32     Kind = "u32"
	U64     Kind = "u64"
	S8      Kind = "s8"
	S16     Kind = "s16"
	S32     Kind = "s32"
	S64     Kind = "s64"
	F32     Kind = "f32"
	F64     Kind = "f64"
	Char    Kind = "char"
	String  Kind = "string"
	File    Kind = "file"
	Dir     Kind = "dir"
	List    Kind = "list"
	Option  Kind = "option"
	Record  Kind = "record"
	Tuple   Kind = "tuple"
	Variant Kind = "variant"
	Result  Kind = "result"
	Enum    Kind = "enum"
	Flags   Kind = "flags"
)

// A Type is a structural WIT value type: it has no name of its own.
// A nil *Type stands for no value, as in a case without a payload.
type Type struct {
	Kind Kind `cbor:"kind"`
	// Elem is the element of a list or the payload of an option.
	Elem *Type `cbor:"elem,omitempty"`
	// Fields are, in order, a record's fields, a tuple's members (named "0",
	// "1", ...), a variant's cases, a result's "ok" and "err", or the names
	// of an enum or flags.
	Fields []Field `cbor:"fields,omitempty"`
}

// A Field is a named part of a type, or a parameter.
type Field struct {
	Name string `cbor:"name"`
	Type *Type  `cbor:"type,omitempty"`
}

// A Func is the type of a function or task.
type Func struct {
	Params []Field `cbor:"params,omitempty"`
	Result *Type   `cbor:"result,omitempty"`
}

// Input returns the record of f's parameters, which is how they are written in JSON.
func (f Func) Input() *Type { return &Type{Kind: Record, Fields: f.Params} }

// Equal reports whether f and g have the same parameter names and types, and result.
func (f Func) Equal(g Func) bool { return f.Input().Equal(g.Input()) && f.Result.Equal(g.Result) }

// String writes f in WIT's notation.
func (f Func) String() string {
	s := "func(" + joinFields(f.Params, func(p Field) string { return p.Name + ": " + p.Type.String() }) + ")"
	if f.Result != nil {
		s += " -> " + f.Result.String()
	}
	return s
}

// Equal reports whether t and u have the same structure.
func (t *Type) Equal(u *Type) bool {
	if t == nil || u == nil || t == u {
		return t == u
	}
	return t.Kind == u.Kind && t.Elem.Equal(u.Elem) &&
		slices.EqualFunc(t.Fields, u.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

// Index returns the position of the named field, or -1.
func (t *Type) Index(name string) int {
	return slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name })
}

// Indexes returns the position of every field, by name.
func (t *Type) Indexes() map[string]int {
	indexes := make(map[string]int, len(t.Fields))
	for i, f := range t.Fields {
		indexes[f.Name] = i
	}
	return indexes
}

// Names returns the names of t's fields.
func (t *Type) Names() []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}

// Has reports whether t or any type within it is of one of the kinds.
func (t *Type) Has(kinds ...Kind) bool {
	return t != nil && (slices.Contains(kinds, t.Kind) || t.Elem.Has(kinds...) ||
		slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.Has(kinds...) }))
}

// String writes t in WIT's notation, with named forms spelled out in place.
func (t *Type) String() string {
	if t == nil {
		return "_"
	}
	kind := string(t.Kind)
	switch t.Kind {
	case List, Option:
		return kind + "<" + t.Elem.String() + ">"
	case Tuple, Result:
		return kind + "<" + joinFields(t.Fields, func(f Field) string { return f.Type.String() }) + ">"
	case Record:
		return kind + " { " + joinFields(t.Fields, func(f Field) string { return f.Name + ": " + f.Type.String() }) + " }"
	case Variant, Enum, Flags:
		return kind + " { " + joinFields(t.Fields, func(f Field) string {
			if f.Type == nil {
				return f.Name
			}
			return f.Name + "(" + f.Type.String() + ")"
		}) + " }"
	default:
		return kind
	}
}

func joinFields(fields []Field, format func(Field) string) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = format(f)
	}
	return strings.Join(parts, ", ")
}
