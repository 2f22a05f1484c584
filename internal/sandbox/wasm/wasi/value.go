package wasi

import "strings"

// A Kind is the type of a Value. WASI's results need no others.
type Kind uint8

// The kinds, and the fields of a Value that each uses.
const (
	Other   Kind = iota // no value, or an argument of a kind not listed here
	Bool                // Num is 0 or 1
	U8                  // Num
	U16                 // Num
	U32                 // Num
	U64                 // Num
	S32                 // Num
	String              // Text, valid UTF-8
	Bytes               // Data: a list<u8>. An empty one may arrive as a List
	List                // Items
	Tuple               // Items
	Record              // Items, and a name for each in Names
	Variant             // Text is the case; Items holds its payload, if any
	Enum                // Text
	Option              // Items holds the value, if any
	Result              // Num is 1 for ok; Items holds the payload, if any
	Own                 // Num is the handle's representation; Resource
	Borrow              // as Own
)

// A Value is an argument or the result of a host function.
type Value struct {
	Kind     Kind
	Resource Resource
	Num      uint64
	Text     string
	Data     []byte
	Items    []Value
	Names    []string
}

func boolean(b bool) Value {
	if b {
		return Value{Kind: Bool, Num: 1}
	}
	return Value{Kind: Bool}
}

func u64(n uint64) Value            { return Value{Kind: U64, Num: n} }
func str(s string) Value            { return Value{Kind: String, Text: strings.ToValidUTF8(s, "\uFFFD")} }
func octets(b []byte) Value         { return Value{Kind: Bytes, Data: b} }
func list(items ...Value) Value     { return Value{Kind: List, Items: items} }
func tuple(items ...Value) Value    { return Value{Kind: Tuple, Items: items} }
func some(v Value) Value            { return Value{Kind: Option, Items: []Value{v}} }
func none() Value                   { return Value{Kind: Option} }
func ok(payload ...Value) Value     { return Value{Kind: Result, Num: 1, Items: payload} }
func failed(payload ...Value) Value { return Value{Kind: Result, Items: payload} }

func variant(name string, payload ...Value) Value {
	return Value{Kind: Variant, Text: name, Items: payload}
}

// A component declares the types of its own imports, so an argument may be of
// any type. These accessors trap on the wrong one.

func (v Value) as(kind Kind) Value {
	if v.Kind != kind {
		panic(wrongType)
	}
	return v
}

func (v Value) uint() uint64   { return v.as(U64).Num }
func (v Value) string() string { return v.as(String).Text }
func (v Value) list() []Value  { return v.as(List).Items }

func (v Value) bytes() []byte {
	if v.Kind == List && len(v.Items) == 0 {
		return nil
	}
	return v.as(Bytes).Data
}

func (v Value) option() (Value, bool) {
	if len(v.as(Option).Items) == 0 {
		return Value{}, false
	}
	return v.Items[0], true
}

// args are a function's arguments, or the items of one.
type args []Value

func (a args) at(i int) Value {
	if i >= len(a) {
		panic(wrongType)
	}
	return a[i]
}
