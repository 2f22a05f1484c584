package wit

import (
	"strings"
	"testing"
)

func TestATypeByItself(t *testing.T) {
	api, err := fromSource(`package a:b;
interface i { record r { x: inner } type inner = u8; type twice = u8; resource handle; }
interface j { use i.{r}; type twice = string; }
package c:d { interface k { type r = bool; type foreign = char; } }`)
	if err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{
		"string": "string", " list< r > ": "list<record { x: u8 }>", "option<foreign>": "option<char>", "file": "file",
		"twice":  `the WIT has two types "twice", in "i" and in "j": rename one`,
		"int":    `the WIT has no type "int" (did you mean "s64"?)`,
		"u8 u8":  "expected the end of the type",
		"handle": "api.wit:2: resource is not a value type", "map<u8, u8>": "map is not a value type",
	} {
		typ, err := api.Type(source)
		got := typ.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}
