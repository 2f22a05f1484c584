package wit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fromSource(source string) (*API, error) {
	root := newPkg()
	nested, err := parse("api.wit", source, root)
	if err != nil {
		return nil, err
	}
	return link(root, nested)
}

// typeOfF returns the type of the function f, or why it has none.
func typeOfF(api *API, err error) string {
	if err != nil {
		return err.Error()
	}
	f, err := api.Func("f")
	if err != nil {
		return err.Error()
	}
	return f.String()
}

var valid = []struct{ source, want string }{
	{`interface i { f: func(); }`, `func()`},
	{`interface i { f: async func(%list: list<u8>, b: option<char>,) -> tuple<s8, f64>; }`,
		`func(list: list<u8>, b: option<char>) -> tuple<s8, f64>`},
	{`interface i { f: func(a: result, b: result<u8>, c: result<_, u8>) -> result<bool, string>; }`,
		`func(a: result<_, _>, b: result<u8, _>, c: result<_, u8>) -> result<bool, string>`},
	{`interface i { f: func(a: r); record r { v: v, g: g } variant v { x, y(e) } enum e { a, b } flags g { HTTP-2 } }`,
		`func(a: record { v: variant { x, y(enum { a, b }) }, g: flags { HTTP-2 } })`},
	{`/* a /* nested */ comment */ interface i { /// doc
	  @since(version = 1.0.0, feature = x) @external-id("a \" b") f: func()->u8; }`, `func() -> u8`},
	{`interface i { use cordon:fs/types.{file, dir as folder}; f: func(a: file) -> folder; }`, `func(a: file) -> dir`},
	{`package a:b; use c:d/t@1.0.0-rc.1+x as alias; world w { use alias.{x}; export f: func() -> x; }
	  package c:d@1.0.0-rc.1+x { interface t { use u.{y as x}; } interface u { type y = u16; f: func(); } }`, `func() -> u16`},
	{`package a:b@1.0.0; interface t { type x = u8; } world w { export e: interface { use a:b/t@1.0.0.{x}; f: func(x: x); } }`, `func(x: u8)`},
	{`package a:b; world w { export c:d/i; } package c:d { interface i { f: func(); } }`, `func()`},
	{`world w { import a:b:c/d/e@1.0.0; import label: a:b/c; import local: i; include x with { a as b } }
	  interface i { use absent:pkg/i.{t}; type loop = loop; resource r { f: static async func(); }
	    g: func(a: map<string, t>, b: stream, c: future<r>, d: error-context, e: list<u8, 4>); f: func(); }`, `func()`},
}

func TestSignatures(t *testing.T) {
	for _, test := range valid {
		if got := typeOfF(fromSource(test.source)); got != test.want {
			t.Errorf("%s\n got %s\nwant %s", test.source, got, test.want)
		}
	}
}

// chain defines t0 to tN, each in terms of the one before, and has f use the last.
func chain(n int, format string) string {
	var s strings.Builder
	s.WriteString("interface i { type t0 = u8; ")
	for i := range n {
		fmt.Fprintf(&s, "type t%d = %s; ", i+1, strings.ReplaceAll(format, "T", fmt.Sprint("t", i)))
	}
	fmt.Fprintf(&s, "f: func(a: t%d); }", n)
	return s.String()
}

func TestFlaws(t *testing.T) {
	in := func(items string) string { return "interface i {\n" + items + "\n}" }
	for _, test := range []struct{ source, want string }{
		{in("f: func()"), `api.wit:2: expected ";" after ")", found "}"`},
		{in("f: func(type: u8);"), `:2: "type" is a keyword: write %type`},
		{in("record: func();"), `:2: "record" is a keyword: write %record`},
		{in("f: func(post_code: u8);"), `:2: "post_code" is not a WIT name`},
		{in("f: fnc();"), `:2: expected "func", found "fnc" (did you mean "func"?)`},
		{in("recorx r {}"), `(did you mean "record"?)`},
		{in("f: func(a: strng);"), `:2: "i" has no type "strng" (did you mean "string"?)`},
		{in("f: func(a: i32);"), `(did you mean "s32"?)`},
		{in("f: func(a: file);"), "add `use cordon:fs/types.{file};`"},
		{in("f: func(a: u8,\na: u8);"), `:3: the name "a" is repeated`},
		{in("f: func() -> (a: u8);"), `:2: a function has one result`},
		{in("f: func(a: result<_>);"), `:2: expected ","`},
		{in("f: func(a: option<u8, u8>);"), `:2: expected ">"`},
		{in("enum e {}"), `:2: enum "e" needs at least one case`},
		{in("type t = u8;\ntype t = u8;"), `:3: "t" is already defined at api.wit:2`},
		{in("g: func();"), `no function "f" (did you mean "g"?)`},
		{in("/* open"), `:2: this comment has no closing */`},
		{in("\x1b"), `:2: unexpected character '\x1b'`},
		{in("resource r; f: func(a: r);"), `:2: resource is not a value type`},
		{in("f: func(a: map<u8, u8>);"), `use list<tuple<K, V>>`},
		{in("f: func(a: list<u8, 2>);"), `fixed-length list is not a value type`},
		{in("f: func() -> stream<u8>;"), `stream is not a value type`},
		{in("record r { next: option<r> } f: func(a: r);"), `:2: type "r" contains itself`},
		{in("use i.{t}; f: func(a: t);"), `type "t" contains itself`},
		{in("use cordon:fs/types.{fil}; f: func(a: fil);"), `:2: "types" has no type "fil" (did you mean "file"?)`},
		{in("use a:b/c.{t}; f: func(a: t);") + "package a:b@1.0.0 {}", `:2: package a:b is missing (did you mean "a:b@1.0.0"?)`},
		{in("use w.{t}; f: func(a: t);") + "world w { type t = u8; }", `"w" is a world`},
		{in("f: func();") + "interface j { f: func(); }", `two functions "f", in "i" at api.wit:2 and in "j" at api.wit:3`},
		{"interface i {\nf: func();\n\n", `:2: expected "}", found the end of the file`},
		{"package a:b@1.0;", `:1: expected a version`},
		{"package a:b {}\npackage a:b {}", `:2: package a:b is already defined at api.wit:1`},
		{in("f: func(a: " + strings.Repeat("list<", 1e6)), `:2: a type is nested more than 64 deep`},
		{chain(100, "list<T>"), `nested more than 64 deep`},
		{chain(60, "tuple<T, T>"), `more than 20000 parts`},
		{chain(maxChain+1, "T"), `chain of more than 1000 names`},
	} {
		if got := typeOfF(fromSource(test.source)); !strings.Contains(got, test.want) {
			t.Errorf("%.200s\n got %.200s\nwant %s", test.source, got, test.want)
		}
	}
}

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	for name, source := range map[string]string{
		"a.wit":          "\ufeffpackage my:app;\r\ninterface i { use j.{t}; f: func(t: t); }\r\n",
		"b.wit":          "interface j { use x:one/i.{a}; use x:two/i@1.0.0.{b}; type t = tuple<a, b>; }",
		"._a.wit":        "\x00",
		"deps/notes.txt": "not WIT",
		"deps/one.wit":   "package x:one; interface i { type a = u8; }",
		"deps/two/i.wit": "interface i { type b = u16; }",
		"deps/two/p.wit": "package x:two@1.0.0;",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := typeOfF(Load(dir)), "func(t: tuple<u8, u16>)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, test := range valid {
		f.Add(test.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		api, err := fromSource(source)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "api.wit:") {
				t.Fatalf("no position in %q", err)
			}
			return
		}
		for name := range api.own {
			if _, err := api.Func(name); err != nil && !strings.Contains(err.Error(), "api.wit:") {
				t.Fatalf("no position in %q", err)
			}
		}
	})
}
