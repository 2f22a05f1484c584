// Package valuetest generates random types and values for property tests.
package valuetest

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"example.com/cordon/internal/value"
)

var (
	leaves = []value.Kind{value.Bool, value.U8, value.U16, value.U32, value.U64, value.S8, value.S16, value.S32, value.S64,
		value.F32, value.F64, value.Char, value.String, value.Enum, value.Flags}
	compounds = []value.Kind{value.Record, value.List, value.Option, value.Tuple, value.Variant, value.Result}
	// Some names are also words of the JSON form, to catch any mix-up.
	names = []string{"a", "b", "long-name", "some", "none", "null", "ok"}
)

// Type generates types of every kind but file and dir, with at most depth
// levels above their leaves.
func Type(depth int) *rapid.Generator[*value.Type] {
	return rapid.Custom(func(r *rapid.T) *value.Type { return drawType(r, depth) })
}

func drawType(r *rapid.T, depth int) *value.Type {
	kinds := leaves
	if depth > 0 && rapid.IntRange(0, 3).Draw(r, "nest") > 0 {
		kinds = compounds
	}
	t := &value.Type{Kind: rapid.SampledFrom(kinds).Draw(r, "kind")}
	var fields []string
	switch t.Kind {
	case value.List, value.Option:
		t.Elem = drawType(r, depth-1)
	case value.Result:
		fields = []string{"ok", "err"}
	case value.Tuple:
		fields = []string{"0", "1", "2"}[:rapid.IntRange(1, 3).Draw(r, "members")]
	case value.Record, value.Variant, value.Enum, value.Flags:
		fields = rapid.Permutation(names).Draw(r, "names")[:rapid.IntRange(1, 3).Draw(r, "fields")]
	}
	for _, name := range fields {
		f := value.Field{Name: name}
		if t.Kind == value.Record || t.Kind == value.Tuple || slices.Contains(compounds, t.Kind) && rapid.Bool().Draw(r, "payload") {
			f.Type = drawType(r, depth-1)
		}
		t.Fields = append(t.Fields, f)
	}
	return t
}

// Value generates canonical values of t. It writes them without value.Parse,
// so that they can test it.
func Value(t *value.Type) *rapid.Generator[value.Value] {
	return rapid.Custom(func(r *rapid.T) value.Value {
		rapid.Bool().Draw(r, "") // a generator must draw, even for a type with one value
		return value.Value(drawValue(r, t))
	})
}

func drawValue(r *rapid.T, t *value.Type) string {
	if t == nil {
		return "null"
	}
	var parts []string
	switch t.Kind {
	case value.Option:
		if !rapid.Bool().Draw(r, "some") {
			return "null"
		}
		if t.Elem.Kind == value.Option {
			return `{"some":` + drawValue(r, t.Elem) + "}"
		}
		return drawValue(r, t.Elem)
	case value.Variant, value.Result, value.Enum:
		f := rapid.SampledFrom(t.Fields).Draw(r, "case")
		if f.Type == nil {
			return quote(f.Name)
		}
		return "{" + quote(f.Name) + ":" + drawValue(r, f.Type) + "}"
	case value.Record:
		for _, f := range t.Fields {
			parts = append(parts, quote(f.Name)+":"+drawValue(r, f.Type))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case value.Tuple:
		for _, f := range t.Fields {
			parts = append(parts, drawValue(r, f.Type))
		}
	case value.Flags:
		for _, f := range t.Fields {
			if rapid.Bool().Draw(r, "set") {
				parts = append(parts, quote(f.Name))
			}
		}
	case value.List:
		if t.Elem.Kind == value.U8 {
			return quote(base64.StdEncoding.EncodeToString(rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(r, "bytes")))
		}
		for range rapid.IntRange(0, 3).Draw(r, "length") {
			parts = append(parts, drawValue(r, t.Elem))
		}
	default:
		return drawLeaf(r, t.Kind)
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func drawLeaf(r *rapid.T, kind value.Kind) string {
	char := rapid.OneOf(rapid.RuneFrom([]rune(`"\,:[]{}n`)), rapid.Rune())
	switch kind {
	case value.Bool:
		return strconv.FormatBool(rapid.Bool().Draw(r, "bool"))
	case value.Char:
		return quote(string(char.Draw(r, "char")))
	case value.String, value.File, value.Dir:
		return quote(rapid.StringOfN(char, 0, 6, -1).Draw(r, "string"))
	case value.U8, value.U16, value.U32, value.U64:
		return fmt.Sprint(rapid.Uint64Max(math.MaxUint64>>(64-kind.Bits())).Draw(r, "unsigned"))
	case value.S8, value.S16, value.S32, value.S64:
		high := int64(math.MaxInt64) >> (64 - kind.Bits())
		return fmt.Sprint(rapid.Int64Range(-high-1, high).Draw(r, "signed"))
	}
	if rapid.IntRange(0, 4).Draw(r, "finite") == 4 {
		return rapid.SampledFrom([]string{`"NaN"`, `"Infinity"`, `"-Infinity"`, "-0"}).Draw(r, "special")
	}
	if kind == value.F32 {
		return string(jsontext.AppendFloat(nil, float64(rapid.Float32().Draw(r, "f32")), 32))
	}
	return string(jsontext.AppendFloat(nil, rapid.Float64().Draw(r, "f64"), 64))
}

func quote(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // fails only on what is not UTF-8
	return string(quoted)
}
