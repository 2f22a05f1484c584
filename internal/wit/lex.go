package wit

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A pos is a place in a source file.
type pos struct {
	file string
	line int
}

func (p pos) String() string { return fmt.Sprintf("%s:%d", text.Escape(p.file), p.line) }

func (p pos) errorf(format string, args ...any) error {
	if p.file == "" { // a type by itself, whose place the caller knows
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

type tokenKind int

const (
	tokEnd     tokenKind = iota
	tokName              // without its % escape
	tokKeyword           // keywords and punctuation
	tokNumber            // an integer or a version
	tokString
)

type token struct {
	kind tokenKind
	text string
	pos  pos
}

func (t token) String() string {
	if t.kind == tokEnd {
		return "the end of the file"
	}
	return fmt.Sprintf("%.40q", t.text)
}

var keywords = wordSet(`as async bool borrow char constructor enum error-context export f32 f64 flags
	from func future import include interface list map option own package record resource result
	s16 s32 s64 s8 static stream string tuple type u16 u32 u64 u8 use variant with world`)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// A lexer holds the current token of a file. Its first error sticks, and from
// then on every token is tokEnd, so that the parser unwinds with no checks.
type lexer struct {
	rest string
	pos  pos
	tok  token
	prev token
	err  error
}

func (l *lexer) fail(at pos, format string, args ...any) {
	if l.err == nil {
		l.err = at.errorf(format, args...)
	}
	l.rest, l.tok = "", token{pos: at}
}

// next returns the current token and moves to the one after.
func (l *lexer) next() token {
	l.prev = l.tok
	l.skipBlank()
	switch rest := l.rest; {
	case rest == "":
		l.tok = token{pos: l.prev.pos}
	case rest[0] == '%' || isLetter(rest[0]):
		l.word()
	case isDigit(rest[0]):
		// The dot that ends "@1.0.0.{a}" is no part of the version.
		l.emit(tokNumber, len(strings.TrimSuffix(rest[:span(rest, ".+-")], ".")))
	case rest[0] == '"':
		l.quoted()
	case strings.HasPrefix(rest, "->"):
		l.emit(tokKeyword, 2)
	case strings.IndexByte("{}()<>,;:=./@_", rest[0]) >= 0:
		l.emit(tokKeyword, 1)
	default:
		r, _ := utf8.DecodeRuneInString(rest)
		l.fail(l.pos, "unexpected character %s", strconv.QuoteRuneToASCII(r))
	}
	return l.prev
}

func (l *lexer) emit(kind tokenKind, n int) {
	l.tok, l.rest = token{kind, l.rest[:n], l.pos}, l.rest[n:]
}

func (l *lexer) word() {
	var escaped bool
	l.rest, escaped = strings.CutPrefix(l.rest, "%")
	l.emit(tokName, span(l.rest, "-_"))
	if !escaped && keywords[l.tok.text] {
		l.tok.kind = tokKeyword
	} else if err := value.CheckName(l.tok.text); err != nil {
		l.fail(l.pos, "%w", err)
	}
}

func (l *lexer) quoted() {
	for i := 1; i < len(l.rest) && l.rest[i] != '\n'; i++ {
		switch l.rest[i] {
		case '\\':
			i++
		case '"':
			l.emit(tokString, i+1)
			return
		}
	}
	l.fail(l.pos, "this string has no closing quote")
}

func (l *lexer) skipBlank() {
	for l.rest != "" {
		switch {
		case strings.IndexByte(" \t\r\n", l.rest[0]) >= 0:
			l.skip(1)
		case strings.HasPrefix(l.rest, "//"):
			line, _, _ := strings.Cut(l.rest, "\n")
			l.skip(len(line))
		case strings.HasPrefix(l.rest, "/*"):
			l.skipBlockComment()
		default:
			return
		}
	}
}

func (l *lexer) skipBlockComment() {
	start := l.pos
	for depth := 0; l.rest != ""; {
		switch {
		case strings.HasPrefix(l.rest, "/*"):
			depth++
			l.skip(2)
		case strings.HasPrefix(l.rest, "*/"):
			l.skip(2)
			if depth--; depth == 0 {
				return
			}
		default:
			l.skip(1)
		}
	}
	l.fail(start, "this comment has no closing */")
}

func (l *lexer) skip(n int) {
	l.pos.line += strings.Count(l.rest[:n], "\n")
	l.rest = l.rest[n:]
}

// span measures the leading letters, digits and extra bytes of s.
func span(s, extra string) int {
	n := 0
	for n < len(s) && (isLetter(s[n]) || isDigit(s[n]) || strings.IndexByte(extra, s[n]) >= 0) {
		n++
	}
	return n
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// Identifier spells a name as WIT source, in which a keyword needs a %.
func Identifier(name string) string {
	if keywords[name] {
		return "%" + name
	}
	return name
}
