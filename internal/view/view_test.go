package view

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/cordon/internal/value"
	"example.com/cordon/internal/value/valuetest"
)

func parse(t testing.TB, source string) View {
	t.Helper()
	if source == "" {
		return View{}
	}
	v, err := Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestNormalForms(t *testing.T) {
	most := strings.Repeat("a,", MaxPaths-1) + "a"
	for source, want := range map[string]string{
		" prefix ( 03 ) ": "prefix(3)", "suffix(1)": "suffix(1)", "prefix(1000000)": "prefix(1000000)", "domain()": "domain", "pseudonym": "pseudonym",
		"band(010.50)": "band(10.5)", "band(100.0)": "band(100)", "band(100)": "band(100)", "band(0.05)": "band(0.05)",
		"redact( b , a[].c,b )": "redact(a[].c,b)", "redact( )": "redact", "redact(" + most + ")": "redact(a)",
	} {
		if v := parse(t, source); v.String() != want || parse(t, want) != v {
			t.Errorf("%s: got %s, want %s", source, v, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for want, sources := range map[string][]string{
		"do not chain":                  {"domain | prefix(1)"},
		"is not a view":                 {"", "prefix(3", "prefix 3", "prefix(3)x"},
		"from 1 to 1000000":             {"prefix", "prefix(0)", "suffix(-1)", "prefix(1.5)", "prefix(1000001)", "prefix(99999999999999999999)", "prefix(٣)"},
		"a width above 0":               {"band", "band(0)", "band(0.00)", "band(-1)", "band(1e3)", "band(1234567890123456789)"},
		"takes no arguments":            {"domain(1)", "pseudonym(k)"},
		"up to 32 paths":                {"redact(a,)", "redact(" + strings.Repeat("a,", MaxPaths) + "a)"},
		`(did you mean "prefix"?)`:      {"prefx(3)"},
		"the views are prefix, suffix,": {"hash"},
	} {
		for _, source := range sources {
			if _, err := Parse(source); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%q: got %v, want %s", source, err, want)
			}
		}
	}
}

func TestTypes(t *testing.T) {
	for _, c := range [][3]string{
		{"prefix(1)", "string", "string"}, {"suffix(1)", "char", "suffix(1) needs a string"}, {"domain", "file", "domain needs a string"}, {"redact", "u8", "redact needs a string"},
		{"band(5)", "s8", "s8"}, {"band(5)", "f32", "f32"}, {"band(0.5)", "f64", "f64"}, {"band(5)", "string", "band(5) needs a number"},
		{"band(0.5)", "u64", "band(0.5) needs a float, as its width is a fraction"},
		{"pseudonym", "u64", "string"}, {"pseudonym", "string", "string"}, {"pseudonym", "f64", "pseudonym needs a string or an integer"},
	} {
		result, err := parse(t, c[0]).Result(&value.Type{Kind: value.Kind(c[1])})
		got := result.String()
		if err != nil {
			got = err.Error()
		}
		if got != c[2] {
			t.Errorf("%s of %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestValues(t *testing.T) {
	for _, c := range [][4]string{
		{"prefix(3)", "string", `"SW1A 1AA"`, `"SW1"`}, {"prefix(3)", "string", `"ab"`, `"ab"`}, {"prefix(1)", "string", `""`, `""`},
		{"prefix(2)", "string", `"東京都"`, `"東京"`}, {"prefix(2)", "string", `"😀\n\""`, `"😀\n"`},
		{"suffix(2)", "string", `"Αθήνα"`, `"να"`}, {"suffix(9)", "string", `"a\\"`, `"a\\"`},
		{"domain", "string", `"a@b@ПОЧТА.Example"`, `"почта.example"`}, {"domain", "string", `"@X"`, `"x"`}, {"domain", "string", `"nobody"`, `""`},
		{"band(10)", "u8", "255", "250"}, {"band(10)", "u8", "9", "0"}, {"band(1000)", "u8", "255", "0"}, {"band(10)", "s32", "-1", "-10"}, {"band(10)", "s32", "-10", "-10"},
		{"band(10)", "s8", "-121", "-128"}, {"band(10)", "s8", "-120", "-120"}, {"band(10)", "s64", "-9223372036854775808", "-9223372036854775808"},
		{"band(10)", "u64", "18446744073709551615", "18446744073709551610"},
		{"band(0.1)", "f64", "0.3", "0.3"}, {"band(0.1)", "f32", "0.39", "0.3"}, {"band(0.01)", "f64", "-51.5074", "-51.51"}, {"band(1)", "f64", "-0", "0"},
		{"band(7)", "f64", "-1.7976931348623157e+308", "-1.7976931348623157e+308"}, {"band(1)", "f64", "16777217.5", "16777217"},
		{"band(5)", "f64", `"NaN"`, `"NaN"`}, {"band(5)", "f32", `"-Infinity"`, `"-Infinity"`},
		// printf '"ada"' | openssl dgst -sha256 -hmac key
		{"pseudonym", "string", `"ada"`, `"7410e521dba6e59c18235ceedba474bd9e45ee70b69d76346de3c27652e06979"`},
		{"redact(name)", "string", `"Ask Zoë at z@example.com\n"`, `"Ask [redacted] at [email]\n"`},
	} {
		view := parse(t, c[0]).Func(&value.Type{Kind: value.Kind(c[1])}, []byte("key"), []value.Value{value.Value(`"Zoë\tLi"`)})
		if got := view(value.Value(c[2])); string(got) != c[3] {
			t.Errorf("%s of %s: got %s, want %s", c[0], c[2], got, c[3])
		}
	}
}

var samples = []string{"prefix(1)", "prefix(3)", "prefix(10)", "suffix(1)", "suffix(3)", "domain", "band(7)", "band(0.3)", "band(999999999999999999)", "pseudonym", "redact", "redact(a)"}

func TestAViewGivesACanonicalValueOfItsType(t *testing.T) {
	kinds := []value.Kind{value.String, value.U8, value.U64, value.S8, value.S64, value.F32, value.F64}
	rapid.Check(t, func(r *rapid.T) {
		of := &value.Type{Kind: rapid.SampledFrom(kinds).Draw(r, "kind")}
		x := valuetest.Value(of).Draw(r, "value")
		for _, source := range samples {
			v := parse(t, source)
			result, err := v.Result(of)
			if err != nil {
				continue
			}
			got := v.Func(of, nil, nil)(x)
			if again, err := value.Parse(result, got); err != nil || string(again) != string(got) {
				r.Fatalf("%s of %s is %s, which reads as %s, %v", v, x, got, again, err)
			}
			if before, ok := new(big.Rat).SetString(string(x)); ok && v.Kind == Band {
				if after, _ := new(big.Rat).SetString(string(got)); after.Cmp(before) > 0 {
					r.Fatalf("%s of %s went up, to %s", v, x, got)
				}
			}
		}
	})
}

func TestCovers(t *testing.T) {
	for source, want := range map[string]string{
		"":           "[prefix(1) prefix(3) prefix(10) suffix(1) suffix(3) domain band(7) band(0.3) band(999999999999999999) redact ]",
		"prefix(3)":  "[prefix(1) prefix(3)]",
		"prefix(10)": "[prefix(1) prefix(3) prefix(10)]",
		"suffix(3)":  "[suffix(1) suffix(3)]",
		"domain":     "[domain]", "band(7)": "[band(7)]", "pseudonym": "[pseudonym]", "redact": "[redact]", "redact(a)": "[redact(a)]",
	} {
		var covered []string
		for _, other := range append(samples, "") {
			if parse(t, source).Covers(parse(t, other)) {
				covered = append(covered, other)
			}
		}
		if got := fmt.Sprint(covered); got != want {
			t.Errorf("%q covers %s, want %s", source, got, want)
		}
	}
}

func TestWords(t *testing.T) {
	for source, want := range map[string]string{
		"": "x", "prefix(3)": "the first 3 characters of x", "suffix(1)": "the last character of x", "domain": "the domain of x",
		"band(0.5)": "x rounded down to a multiple of 0.5", "pseudonym": "a pseudonym of x",
		"redact":      "x without the emails, phone and card numbers in it",
		"redact(b,a)": "x without the emails, phone and card numbers in it, or the words of a and b",
	} {
		if got := parse(t, source).Words("x"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
