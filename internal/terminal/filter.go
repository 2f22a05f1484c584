// Package terminal stands between a guest's output and the caller's terminal.
package terminal

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/text"
)

// A Filter writes to a terminal only what it knows to be harmless there. It
// passes on whole characters and sequences, so none can be split across it.
type Filter struct {
	w           io.Writer
	interactive bool

	mu       sync.Mutex
	partial  []byte          // of a character
	sequence []byte          // from an ESC, until it is complete
	inString bool            // within an OSC, DCS or the like, all of which are dropped
	modes    map[string]bool // private modes that the guest has set or reset
	closed   bool
}

// Plain returns a filter for a command that has no terminal of its own. All
// but text, tabs, line ends and backspace is shown as backslash escapes.
func Plain(w io.Writer) *Filter { return &Filter{w: w} }

// Interactive returns a filter that also lets a guest draw: colours, the
// cursor, the alternate screen and the mouse. It drops what would act beyond
// the screen: the clipboard, titles and their reports, links, window
// operations, printing, key definitions, and anything unknown.
func Interactive(w io.Writer) *Filter {
	return &Filter{w: w, interactive: true, modes: map[string]bool{}}
}

const (
	esc         = 0x1b
	maxSequence = 128
)

func (f *Filter) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, io.ErrClosedPipe
	}
	in, out := slices.Concat(f.partial, p), make([]byte, 0, len(p))
	for utf8.FullRune(in) {
		r, size := utf8.DecodeRune(in)
		switch {
		case f.interactive:
			out = f.draw(out, r)
		case r >= ' ' && r < unicode.MaxASCII || strings.ContainsRune("\t\n\r\b", r):
			out = append(out, byte(r))
		default:
			out = append(out, text.Escape(string(in[:size]))...)
		}
		in = in[size:]
	}
	f.partial = in
	_, err := f.w.Write(out)
	return len(p), err
}

func (f *Filter) draw(out []byte, r rune) []byte {
	switch {
	case r == esc:
		f.sequence, f.inString = append(f.sequence[:0], esc), false
	case f.inString:
		f.inString = r != '\a' && r != 0x18 && r != 0x9c // BEL, CAN or ST ends it, as does ESC
	case len(f.sequence) > 0 && r >= ' ' && r < unicode.MaxASCII && len(f.sequence) < maxSequence:
		f.sequence = append(f.sequence, byte(r))
		return f.finish(out)
	default:
		f.sequence = f.sequence[:0]
		if !unicode.IsControl(r) || strings.ContainsRune("\a\b\t\n\v\f\r\x0e\x0f", r) {
			return utf8.AppendRune(out, r)
		}
	}
	return out
}

var (
	// drawing is the sequences that pass as they are, without their ESC. The
	// three reports among them, of status, cursor and device, answer in digits.
	drawing = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("^([78=>DEHM]|[()][0AB]|\\[([0-9;:]*m|[0-9;]*[@A-IKLMPSTXZ`abdefgrsu]|[012]?J|4[hl]|[0-6]? q|!p|[56]n|0?c))$")
	})
	// safeModes are the private modes that may be set, each with its usual state.
	safeModes = map[string]bool{"1": false, "5": false, "6": false, "7": true, "12": false, "25": true, "47": false, "1047": false, "1049": false,
		"1000": false, "1002": false, "1003": false, "1004": false, "1006": false, "2004": false, "2026": false}
)

// finish passes on or drops f.sequence, if it is now complete.
func (f *Filter) finish(out []byte) []byte {
	body := string(f.sequence[1:])
	last := body[len(body)-1]
	if body == "[" || last < '0' || body[0] == '[' && last < '@' {
		return out
	}
	f.sequence = f.sequence[:0]
	f.inString = len(body) == 1 && strings.ContainsAny(body, "]P^_Xk")
	if drawing().MatchString(body) {
		return append(append(out, esc), body...)
	}
	if modes, private := strings.CutPrefix(body[:len(body)-1], "[?"); private && (last == 'h' || last == 'l') {
		for mode := range strings.SplitSeq(modes, ";") {
			if _, safe := safeModes[mode]; safe {
				f.modes[mode], out = last == 'h', fmt.Appendf(out, "\x1b[?%s%c", mode, last)
			}
		}
	}
	return out
}

// Close undoes whatever the guest left set, and refuses further writes.
func (f *Filter) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	out := text.Escape(string(f.partial))
	for _, mode := range slices.Sorted(maps.Keys(f.modes)) {
		if f.modes[mode] != safeModes[mode] {
			out += "\x1b[?" + mode + map[bool]string{true: "h", false: "l"}[safeModes[mode]]
		}
	}
	if f.interactive {
		// The scroll region (keeping the cursor), attributes, insert mode, keypad and character set.
		out += "\x1b7\x1b[r\x1b8\x1b[0m\x1b[4l\x1b>\x1b(B\x0f"
	}
	_, err := io.WriteString(f.w, out)
	return err
}
