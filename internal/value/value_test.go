package value_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	v "example.com/cordon/internal/value"
	"example.com/cordon/internal/value/valuetest"
)

func leaf(k v.Kind) *v.Type             { return &v.Type{Kind: k} }
func of(k v.Kind, elem *v.Type) *v.Type { return &v.Type{Kind: k, Elem: elem} }

// with makes a type whose fields have these names, and the first of them these types.
func with(k v.Kind, names string, types ...*v.Type) *v.Type {
	t := leaf(k)
	for _, name := range strings.Fields(names) {
		t.Fields = append(t.Fields, v.Field{Name: name})
	}
	for i := range types {
		t.Fields[i].Type = types[i]
	}
	return t
}

func wide(n int) *v.Type {
	t := leaf(v.Enum)
	for i := range n {
		t.Fields = append(t.Fields, v.Field{Name: fmt.Sprint("c", i)})
	}
	return t
}

var (
	u8, str = leaf(v.U8), leaf(v.String)
	maybe   = of(v.Option, u8)
	item    = with(v.Record, "grams note", u8, of(v.Option, str))
	order   = with(v.Record, "items", of(v.List, item))
	pair    = with(v.Tuple, "0 1", u8, str)
	result  = with(v.Result, "ok err", u8)
	flags   = with(v.Flags, "a b")
)

// rules maps inputs to their canonical form or, after "!", to a part of their error.
var rules = map[*v.Type]map[string]string{
	nil:                 {"": "null", "null": "null", "1": "!want no value, got 1"},
	leaf(v.Bool):        {" true\r\n": "true", "false": "false", "0": "!want a bool, got 0", " ": "!got nothing", "true true": "!more follows", "{}": "!got an object", "[]": "!got an array"},
	u8:                  {"255": "255", "5.00": "5", "-0.0": "0", "256": "!from 0 to 255", "-1": "!whole", "1.5": "!whole", "1.0e0": "!whole", `"1"`: `!the string "1"`},
	leaf(v.S8):          {"-128": "-128", "128": "!from -128 to 127", "-129": "!whole"},
	leaf(v.U64):         {"18446744073709551615": "18446744073709551615", "18446744073709551616": "!whole"},
	leaf(v.F32):         {"0.10000000001": "0.1", "1e39": "!out of range"},
	leaf(v.F64):         {"1.50e1": "15", "-0.0": "-0", `"N\u0061N"`: `"NaN"`, `"Infinity"`: `"Infinity"`, `"-Infinity"`: `"-Infinity"`, `"nan"`: "!want a number", "NaN": "!not valid JSON", "1e309": "!out of range"},
	leaf(v.Char):        {`"\ud83d\ude00"`: `"😀"`, `""`: "!one character", `"ab"`: "!one character"},
	str:                 {`"\u0041\/\u000a"`: `"A/\n"`, `"\ud800"`: "!not valid JSON", "\"\xff\"": "!not valid JSON"},
	of(v.List, u8):      {"[1, 255]": `"Af8="`, "[]": `""`, `"Af9="`: `"Af8="`, `"Af8"`: "!base64", "[1,256]": "![1]: want a u8"},
	maybe:               {"null": "null", "1": "1", `{"some":1}`: "!got an object"},
	of(v.Option, maybe): {"null": "null", `{"some": null}`: `{"some":null}`, `{"some":1}`: `{"some":1}`, "1": "!some", `"some"`: "!has a payload"},
	pair:                {`[1, "a"]`: `[1,"a"]`, "[1]": "!array of 2, got 1", `[1,"a",2]`: "!got more", `[1,"a"`: "!not valid JSON", "1": "!want an array"},
	flags:               {`["b","a"]`: `["a","b"]`, `["a","b","a","b"]`: `!"a" is repeated`, `["zzz"]`: `!unknown flag "zzz" (there are: a, b)`, `["a"`: "!not valid JSON", "1": "!want an array"},
	wide(17):            {`"c0"`: `"c0"`, `"c16"`: `"c16"`, `"c17"`: "!unknown case", `{"c0":1}`: "!want one of c0, c1"},
	result:              {`{"ok": 1}`: `{"ok":1}`, `"err"`: `"err"`, `"ok"`: "!has a payload", `{"err":null}`: "!has no payload", `{"ok":1,"ok":1}`: "!want one case", "{}": "!one of the cases ok, err", `{"ok":""}`: "!ok: want a u8", `{"ok":1`: "!not valid JSON"},
	order: {
		`{"items":[{"note":"x","gr\u0061ms":1},{"grams":2}]}`: `{"items":[{"grams":1,"note":"x"},{"grams":2,"note":null}]}`,
		`{"items":[{"grams":1},{"gram":1}]}`:                  `!items[1]: unknown key "gram" (did you mean "grams"?)`,
		`{"items":[{"grams":1,"grams":1}]}`:                   `!items[0]: the key "grams" is repeated`,
		`{"items":[{"grams":null}]}`:                          "!items[0].grams: want a u8, got null",
		`{"items":[{}]}`:                                      `!the key "grams" is missing`, "{\n\"items\":[],\n\n}": "!not valid JSON on line", "{\n\n!": "!on line 3", "[]": "!want an object",
	},
}

func TestParse(t *testing.T) {
	for typ, cases := range rules {
		for in, want := range cases {
			got, err := v.Parse(typ, []byte(in))
			if part, bad := strings.CutPrefix(want, "!"); bad != (err != nil) || bad && !strings.Contains(err.Error(), part) || !bad && string(got) != want {
				t.Errorf("%.40s of %s: got %s, %v; want %s", typ, in, got, err, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, cases := range rules {
		for in := range cases {
			f.Add([]byte(in))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for typ := range rules {
			if got, err := v.Parse(typ, data); err == nil {
				if again, err := v.Parse(typ, got); !bytes.Equal(again, got) || !json.Valid(got) {
					t.Errorf("%s: %s became %s, %v", typ, got, again, err)
				}
			}
		}
	})
}

func TestParser(t *testing.T) {
	p := v.Parser{Bulk: func(kind v.Kind, at, name string) (string, error) {
		if name == "" {
			return "", errors.New("no name")
		}
		return fmt.Sprint(kind, at, name), nil
	}}
	typ := with(v.Tuple, "0 1 2", leaf(v.File), leaf(v.Dir), str)
	if got, err := p.Parse(t.Context(), typ, []byte(`["a","b","c"]`)); string(got) != `["file[0]a","dir[1]b","c"]` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := p.Parse(t.Context(), typ, []byte(`["a","","c"]`)); fmt.Sprint(err) != "[1]: no name" {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	seen := 0
	p.Bulk = func(v.Kind, string, string) (string, error) {
		if seen++; seen == 10 {
			cancel()
		}
		return "x", nil
	}
	_, err := p.Parse(ctx, of(v.List, leaf(v.File)), []byte("["+strings.Repeat(`"x",`, 50_000)+`"x"]`))
	if !errors.Is(err, context.Canceled) || seen > 10_000 {
		t.Errorf("got %v after %d elements", err, seen)
	}
}

func TestTooLarge(t *testing.T) {
	huge := make([]byte, v.MaxSize+1)
	_, parse := v.Parse(str, huge)
	_, list := v.NewList(of(v.List, str), slices.Values([]v.Value{v.Value(`""`), huge[:v.MaxSize-len(`["",]`)+1]}))
	for _, err := range []error{parse, list} {
		if !strings.Contains(fmt.Sprint(err), "limit of 256 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

// rebuild takes a value apart and puts it together again.
func rebuild(t *v.Type, x v.Value) v.Value {
	var parts []v.Value
	switch t.Kind {
	case v.Record, v.Tuple:
		for i, member := range x.Members(t) {
			parts = append(parts, rebuild(t.Fields[i].Type, member))
		}
		if t.Kind == v.Record {
			return v.NewRecord(t.Fields, parts)
		}
		x, _ = v.NewList(of(v.List, str), slices.Values(parts))
	case v.List:
		for element := range x.Elements(t) {
			parts = append(parts, rebuild(t.Elem, element))
		}
		for range x.Elements(t) {
			break // panics if the iterator goes on
		}
		x, _ = v.NewList(t, slices.Values(parts))
	case v.Option:
		name, payload := x.Case(t)
		if name == "none" {
			return payload
		}
		return v.Some(t, rebuild(t.Elem, payload))
	case v.Variant, v.Result:
		name, payload := x.Case(t)
		if f := t.Fields[t.Index(name)]; f.Type != nil {
			return v.NewRecord([]v.Field{f}, []v.Value{rebuild(f.Type, payload)})
		}
	default:
		x, _ = v.Parse(t, x)
	}
	return x
}

func TestRoundTrip(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "2000")); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		typ := valuetest.Type(4).Draw(r, "type")
		want := valuetest.Value(typ).Draw(r, "value")
		var spaced bytes.Buffer
		if err := errors.Join(v.Func{Result: typ}.Check(), json.Indent(&spaced, want, "", " ")); err != nil {
			r.Fatal(err)
		}
		if got, err := v.Parse(typ, spaced.Bytes()); !bytes.Equal(got, want) || !bytes.Equal(rebuild(typ, want), want) {
			r.Fatalf("%s: %s parsed as %s, %v, and was rebuilt as %s", typ, want, got, err, rebuild(typ, want))
		}
	})
}

func TestCheck(t *testing.T) {
	deep, doubled := u8, u8
	for range v.MaxDepth - 1 {
		deep, doubled = of(v.List, deep), with(v.Tuple, "0 1", doubled, doubled)
	}
	for typ, want := range map[*v.Type]string{
		deep: "<nil>", wide(v.MaxNodes): "<nil>", with(v.Enum, "a-1-HTTP "+strings.Repeat("a", v.MaxName)): "<nil>",
		of(v.List, deep): "nested", wide(v.MaxNodes + 1): "parts", of(v.List, wide(v.MaxNodes)): "parts", doubled: "parts",
		leaf("map"): "malformed", of(v.U8, u8): "malformed", with(v.U8, "a"): "malformed", with(v.List, "a"): "malformed",
		of(v.Record, u8): "malformed", leaf(v.Enum): "malformed", with(v.Result, "err ok"): "malformed", with(v.Tuple, "1", u8): "malformed",
		{Kind: v.Enum, Elem: u8, Fields: flags.Fields}: "malformed", {Kind: v.Result, Elem: u8, Fields: result.Fields}: "malformed",
		leaf(v.List): "missing", with(v.Record, "a"): "missing", with(v.Tuple, "0"): "missing", with(v.Enum, "a a"): "repeated",
		with(v.Enum, "a", u8): "payload", with(v.Flags, "a", u8): "payload", with(v.Enum, `a"`): "WIT name", with(v.Enum, "aB"): "WIT name",
		with(v.Enum, "1a"): "WIT name", with(v.Enum, strings.Repeat("a", v.MaxName+1)): "WIT name",
	} {
		if err := (v.Func{Result: typ}).Check(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", typ.Kind, err, want)
		}
	}
}

func TestTypes(t *testing.T) {
	f := v.Func{Params: item.Fields, Result: with(v.Variant, "a b c", pair, result)}
	if want := "func(grams: u8, note: option<string>) -> variant { a(tuple<u8, string>), b(result<u8, _>), c }"; f.String() != want {
		t.Errorf("got %s", f)
	}
	if !f.Equal(v.Func{Params: item.Fields, Result: f.Result}) || f.Equal(v.Func{Params: f.Params}) || f.Equal(v.Func{Result: f.Result}) || !order.Has(v.File, v.String) || order.Has(v.File) {
		t.Error("Equal or Has is wrong")
	}
	distinct := func() []*v.Type {
		return []*v.Type{nil, leaf(v.U8), of(v.List, u8), of(v.List, str), with(v.Record, "a", u8), with(v.Record, "b", u8), with(v.Record, "a", str)}
	}
	for i, a := range distinct() {
		for j, b := range distinct() {
			if a.Equal(b) != (i == j) {
				t.Errorf("Equal is wrong for %s and %s", a, b)
			}
		}
	}
}
