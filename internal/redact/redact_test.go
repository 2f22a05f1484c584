package redact

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestText(t *testing.T) {
	for _, c := range []struct{ text, value, want string }{
		{"", "", ""},
		{"Ask ADA, or Ms Lovelace's son. Canada.", "Ada Lovelace", "Ask [redacted], or Ms [redacted]'s son. Canada."},
		{"at sw1a1aa", "SW1A 1AA", "at [redacted]"},
		{"Jose\u0301, JOSÉ, Jose; café", "José", "[redacted], [redacted], [redacted]; café"},
		{"STRAUSS ＡＤＡ A\u00adda Ada™", "Ada Strauß", "[redacted] [redacted] [redacted] [redacted]™"},
		{"IŞIK ΟΔΥΣΣΕΑΣ иван", "Işık Οδυσσέας Иван", "[redacted] [redacted] [redacted]"},
		{"قال مُحَمَّد", "محمد", "قال [redacted]"},
		{"राम रोम", "राम", "[redacted] रोम"},
		{"山田さんと山田太郎は山へ", "山田太郎", "[redacted]さんと[redacted]は山へ"},
		{"王先生とAdaさん", "王 Ada", "[redacted]先生と[redacted]さん"},
		{"ﾔﾏﾀﾞ様", "ヤマダ", "[redacted]様"},
		{"김민수는 \u1106\u1175\u11ab\u1109\u116e가", "김민수", "[redacted]는 [redacted]가"},
		{"คุณสมชายโทรมา", "สมชาย ใจดี", "คุณ[redacted]โทรมา"},

		{"Mail 'ada.l+x@example.co.uk'.", "Ada", "Mail '[email]'."},
		{"メールはtaro＠example.jpです", "", "メールは[email]です"},
		{"почта: иван@пример.рф, 用户@例子.中国", "", "почта: [email], [email]"},
		{"@ada, 3@5, me @ home.", "", "@ada, 3@5, me @ home."},

		{"Call +44 (0)20 7946 0018 or (415) 555-0134x12.", "", "Call [number] or [number]."},
		{"+49 30.1234567", "", "[number]"},
		{"4111\u00a01111\u00a01111\u00a01112, 4111111111111111.0", "", "[number], [number]"},
		{"هاتف ٠٥٠١٢٣٤٥٦٧ ९८७६५ ४३२१०", "", "هاتف [number]"},
		{"電話は０３ー１２３４−５６７８です", "", "電話は[number]です"},
		{"On 2024-03-01 12:30, 123456 of 1,250,000 at 3.14159265", "", "On 2024-03-01 12:30, 123456 of 1,250,000 at 3.14159265"},
		{"\xff Ada\xc3", "Ada", "\xff [redacted]\xc3"},
	} {
		if got := Text(c.text, []string{c.value}); got != c.want {
			t.Errorf("Text(%q, %q) = %q, want %q", c.text, c.value, got, c.want)
		}
	}
}

func TestTagsShowOnlyWhereWordsStood(t *testing.T) {
	const text = "Ada met 山田 at noon; ada@example.com"
	want := Text(text, []string{"Ada", "山田"})
	for _, words := range [][]string{{"山田", "ada"}, {"Lovelace, ADA", "", "山田太郎"}, {"ada 山田 example"}} {
		if got := Text(text, words); got != want {
			t.Errorf("%q gives %q, want %q", words, got, want)
		}
	}
}

// A quadratic pass over any of these would outlast the test's time limit.
func TestRepetitiveText(t *testing.T) {
	for _, unit := range []string{"a", "a@", "@a.", "1 ", "(1", "1.", "+", "山", "ก", "\u0301", "a\u00ad"} {
		text := strings.Repeat(unit, 1<<17)
		if got := Text(text+" Ada", []string{text, "Ada"}); !strings.HasSuffix(got, " [redacted]") {
			t.Errorf("%q: the name was kept", unit)
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add("Ada ﷺ 山田 a@b.c +1 415 555 0134 \xff", "ada 山田")
	f.Fuzz(func(t *testing.T, text, value string) {
		got := Text(text, []string{value})
		if utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Errorf("%q is not UTF-8", got)
		}
		if got != text && !strings.Contains(got, "[") {
			t.Errorf("%q was changed without a tag", got)
		}
	})
}
