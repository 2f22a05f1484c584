package quarantine

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A spreadsheet picks the separator by its own locale and settings, so a cell
// is taken to start after any of these, inside quotes too.
const separators = ",;\t|"

// triggers start a formula.
const triggers = "=+-@＝＋－＠"

var (
	// formula matches a cell that is hardly anything else, unlike a list's dash or a diff's plus.
	formula = regexp.MustCompile(`^(=[\pL\d("+@-]|[-+@=] ?([\d.]+[-+*/])*([A-Z][A-Z.]+\(|\w+\|.*!))`)
	number  = regexp.MustCompile(`^[-+][$€£]?([\d.,][\d.,'’\pZ]*([eE][-+]?\d+)?)? ?[%$€£]?$`)
	// word matches what cannot continue a number in a formula.
	word = regexp.MustCompile(`^[ "]*\pL\pL`)
	// operator matches a formula that goes on past a tab or newline, as it may within a cell.
	operator = regexp.MustCompile(`^\s+[*/^&<>%]`)
	// hint matches a first line that tells Excel to use some other separator.
	hint = regexp.MustCompile(`^[ "]*(?i:sep)=[^,;\t|]`)
)

// tableSeparator reports whether data should be treated as a table: most of its
// first rows have the same width, or some cell is plainly a formula.
func tableSeparator(data []byte) (separator rune, ok bool) {
	separator, best := ',', 1
	for _, s := range separators {
		if rows := evenRows(data[:min(len(data), 256<<10)], s); rows > best {
			separator, best, ok = s, rows, true
		}
	}
	eachTrigger(data, func(_ lead, at int) {
		ok = ok || formula.Match(data[at:min(len(data), at+256)])
	})
	return separator, ok
}

// evenRows counts the rows of the commonest width, if they are at least half.
func evenRows(data []byte, separator rune) int {
	r := csv.NewReader(bytes.NewReader(data))
	r.Comma, r.LazyQuotes, r.FieldsPerRecord = separator, true, -1
	widths, total, most := map[int]int{}, 0, 0
	for row, err := r.Read(); err == nil; row, err = r.Read() {
		filled := 0
		for _, cell := range row {
			filled += min(1, len(cell))
		}
		total += min(1, filled)
		last := row[len(row)-1]
		if sentence := strings.HasPrefix(last, " ") && strings.ContainsAny(last[len(last)-1:], ".!?:;{"); filled > 1 && !sentence {
			widths[len(row)]++
			most = max(most, widths[len(row)])
		}
	}
	if 2*most < total {
		return 0
	}
	return most
}

// A lead is the separators, spaces and quotes that come before a cell's text.
type lead struct {
	after   rune // the last separator or newline, or 0 once the text has begun
	outer   rune // the same, for a reader that takes tabs for spaces
	quotes  int  // since after
	wrapped bool // a tab or newline of it may be inside a quoted cell
}

// eachTrigger visits each trigger that has only spaces and quotes between it
// and the separator or newline before it.
func eachTrigger(data []byte, visit func(l lead, at int)) {
	l := lead{after: '\n', outer: '\n'}
	for at, r := range string(data) {
		switch {
		case r == '\n' || strings.ContainsRune(separators, r):
			next := lead{after: r, outer: r, wrapped: unicode.IsSpace(r) && (l.wrapped || l.quotes%2 == 1)}
			if r == '\t' {
				next.outer = cmp.Or(l.outer, r)
			}
			l = next
		case l.after == 0 || unicode.IsSpace(r) || r == joiner || r == nonJoiner:
		case r == '"':
			l.quotes++
		default:
			if strings.ContainsRune(triggers, r) {
				visit(l, at)
			}
			l = lead{}
		}
	}
}

// defuse puts an apostrophe before whatever could be read as a formula, and changes nothing else.
func defuse(data []byte, separator rune) []byte {
	out, done := make([]byte, 0, len(data)), 0
	if hint.Match(data) {
		out = append(out, '\'')
	}
	eachTrigger(data, func(l lead, at int) {
		endsAt := func(after rune) bool { return isNumber(data[at:], after, separator, l.quotes > 0) }
		if l.wrapped || !endsAt(l.after) || l.outer != l.after && !endsAt(l.outer) {
			out, done = append(append(out, data[done:at]...), '\''), at
		}
	})
	return append(out, data[done:]...)
}

// isNumber reports whether the cell that starts rest is a plain number. It ends
// at the separator that it began after, or at the table's if it begins a line.
func isNumber(rest []byte, after, separator rune, quoted bool) bool {
	if after != '\n' {
		separator = after
	}
	ends := string(separator) + "\n"
	cell, rest := cutAny(rest, ends, quoted)
	if next, _ := utf8.DecodeRune(rest); len(rest) > 0 && !strings.ContainsRune(ends, next) || !number.Match(bytes.TrimRight(cell, ` "`)) {
		return false
	}
	if operator.Match(rest) {
		return false
	}
	if after != '\n' || len(rest) == 0 || rest[0] == '\n' {
		return true
	}
	// Under another separator the cell runs on, and -1,5*F() is a formula where the comma is decimal.
	// A word cannot continue a number, but it can a bare sign.
	line, _, _ := bytes.Cut(rest[1:], []byte("\n"))
	return word.Match(line) && bytes.ContainsAny(cell, "0123456789") || !bytes.ContainsAny(line, "(!")
}

// cutAny cuts data after its closing quote, or else before the first of ends.
func cutAny(data []byte, ends string, quoted bool) (cell, rest []byte) {
	at := bytes.IndexAny(data, ends)
	if quoted {
		at = bytes.IndexByte(data, '"') + 1
	}
	if at <= 0 {
		return data, nil
	}
	return data[:at], data[at:]
}
