package value

import (
	"strings"
	"testing"
)

func TestLooseKeys(t *testing.T) {
	n := &Type{Kind: U8}
	choice := &Type{Kind: Variant, Fields: []Field{{"some-one", n}}}
	record := &Type{Kind: Record, Fields: []Field{{"post-code", choice}, {"a-b", n}, {"ab", n}}}
	for input, want := range map[string]string{
		`{"ab":3,"PostCode":{"SomeOne":1},"a-b":2}`: `{"post-code":{"some-one":1},"a-b":2,"ab":3}`,
		`{"AB":1}`:  `"AB" matches more than one name`,
		`{"Zip":1}`: `unknown key "Zip"`,
		`{"PostCode":{"some-one":1},"Postcode":{"some-one":1}}`: `"post-code" is repeated`,
	} {
		got, err := Parser{LooseKeys: true}.Parse(t.Context(), record, []byte(input))
		if err != nil {
			got = Value(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, want %s", input, got, want)
		}
		if _, err := Parse(record, []byte(input)); err == nil {
			t.Errorf("%s passed without LooseKeys", input)
		}
	}
}
