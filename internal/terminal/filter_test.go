package terminal

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// through writes in a byte at a time, which must give the same as all at once.
func through(t *testing.T, filter func(io.Writer) *Filter, in string) string {
	t.Helper()
	var whole, split strings.Builder
	_, _ = filter(&whole).Write([]byte(in))
	f := filter(&split)
	for i := range len(in) {
		_, _ = f.Write([]byte{in[i]})
	}
	if whole.String() != split.String() {
		t.Errorf("%q: whole %q, split %q", in, &whole, &split)
	}
	return whole.String()
}

func TestInteractiveLetsAGuestDrawAndNoMore(t *testing.T) {
	for _, kept := range []string{"héllo 世界\r\n\t\a", "\x1b[1;38:5:196mred\x1b[m", "\x1b[2J\x1b[10;20H\x1b[K", "\x1b[?1049h\x1b[?25l", "\x1b(0q\x1b(B\x1b7\x1b8", "\x1b[6n\x1b[2 q"} {
		if got := through(t, Interactive, kept); got != kept {
			t.Errorf("%q became %q", kept, got)
		}
	}
	for what, dropped := range map[string]string{
		"clipboard": "\x1b]52;c;cm0gLXJm\a", "clipboard read": "\x1b]52;c;?\x1b\\", "title": "\x1b]0;rm -rf\a", "title report": "\x1b[21t",
		"link": "\x1b]8;;https://example.com\x1b\\", "setting report": "\x1bP$qrm -rf\r\x1b\\", "tmux pass-through": "\x1bPtmux;\x1b\x1b]52;c;eA==\a\x1b\\",
		"graphics": "\x1b_Gt=f;L2V0Yw==\x1b\\", "screen title": "\x1bkname\x1b\\", "printer": "\x1b[5i", "answerback": "\x05", "resize": "\x1b[8;1;1t\x1b[?3h",
		"scrollback": "\x1b[3J\x1bc", "8-bit controls": "\u009b\u009d", "keyboard": "\x1b[>4;2m\x1b[>1u", "half a sequence": "\x1b[\x1b[21t",
	} {
		if got := through(t, Interactive, "a"+dropped+"b"); got != "ab" {
			t.Errorf("%s: got %q", what, got)
		}
	}
}

func TestPlainShowsEscapes(t *testing.T) {
	if got, want := through(t, Plain, "é\t\x1b]0;x\a\u202e\x9b\r\n"), "é\t"+`\x1b]0;x\a\u202e\x9b`+"\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCloseUndoesModes(t *testing.T) {
	var out strings.Builder
	f := Interactive(&out)
	_, _ = f.Write([]byte("\x1b[?1049;1000;2004h\x1b[?25;2004l"))
	out.Reset()
	if err := f.Close(); err != nil || !strings.HasPrefix(out.String(), "\x1b[?1000l\x1b[?1049l\x1b[?25h\x1b7") {
		t.Errorf("got %q, %v", &out, err)
	}
	if _, err := f.Write([]byte("late")); err == nil {
		t.Error("wrote after Close")
	}
}

func FuzzInteractive(f *testing.F) {
	f.Add("\x1b[1m\x1b]52;c;x\a\x1b\x1b[\x00]\xc2\x9d")
	dangerous := regexp.MustCompile(`\x1b([\]P^_Xk\x1b]|\[[0-9;]*[ti]|$)|[\x{80}-\x{9f}\x05]`)
	f.Fuzz(func(t *testing.T, in string) {
		if got := through(t, Interactive, in); dangerous.MatchString(got) || !utf8.ValidString(got) {
			t.Errorf("%q gave %q", in, got)
		}
	})
}
