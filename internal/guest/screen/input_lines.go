package screen

import (
	"bufio"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// How the fields of a line are parted, if not by a byte that cells knows.
const (
	asProse = 0
	byKeys  = 1 // each line is "key: value"
)

// wordsColumn has the ordinary words of prose.
const wordsColumn = "words"

// splitLines ends a line at CR or LF, or once it is as long as a line may be.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	for i, c := range data {
		if c == '\n' || c == '\r' {
			return i + 1, data[:i], nil
		}
	}
	if len(data) >= maxLine || atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// readLines reads a table of any separator, a form or prose.
func (r *reader) readLines(in *bufio.Reader) error {
	head, err := in.Peek(maxLine / 4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	separator, width := separatorOf(string(head))
	r.layout, r.prose = path.Dir(r.file)+path.Ext(r.file)+string(separator), separator == asProse
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 2*maxLine)
	lines.Split(splitLines)
	var names []string
	for started := false; lines.Scan(); {
		line := lines.Text()
		if strings.IndexByte(line, 0) >= 0 {
			return errNotText
		}
		switch separator {
		case asProse:
			r.addProse(asUTF8(line))
		case byKeys:
			if key, text := cutKey(line); key != "" {
				r.addKeyed(key, text)
			} else {
				r.addKeyed("", line)
			}
		default:
			if line == "" {
				continue
			}
			for more := 0; more < 8 && inQuotes(line, separator) && lines.Scan(); more++ {
				line += " " + lines.Text()
			}
			row := cells(line, separator)
			if !started && len(row) >= width {
				if started = true; isHeader(row) {
					names, r.layout = row, line
					continue
				}
			}
			r.addRow(names, row)
		}
	}
	return lines.Err()
}

// separatorOf returns what parts the most lines into the same number of cells, and that number.
func separatorOf(head string) (separator byte, width int) {
	lines := strings.FieldsFunc(head, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[:min(len(lines), 50)]
	best, keyed := 0, 0
	for _, c := range []byte("\t|;,\x1f\x01^~: ") {
		widths := map[int]int{}
		for _, line := range lines {
			row := cells(line, c)
			if len(row) < 2 || c == ':' && strings.Contains(line, ": ") || oneOf(c, ",;:") && isSentence(line, c) {
				continue
			}
			if widths[len(row)]++; widths[len(row)] > best {
				separator, width, best = c, len(row), widths[len(row)]
			}
		}
		if 10*best >= 8*len(lines) {
			break
		}
	}
	for _, line := range lines {
		if key, _ := cutKey(line); key != "" {
			keyed++
		}
	}
	switch {
	case 2*best > len(lines) && best >= keyed:
		return separator, width
	case 2*keyed > len(lines):
		return byKeys, 0
	case 3*best > len(lines):
		return separator, width
	}
	return asProse, 0
}

// isSentence reports whether c is the punctuation of prose, or of a time in a log.
func isSentence(line string, c byte) bool {
	if c == ':' {
		before, after, _ := strings.Cut(line, ":")
		return isDigit(at(before, len(before)-1)) && isDigit(at(after, 0))
	}
	return strings.HasSuffix(line, ".") && strings.Count(line, string(c)) == strings.Count(line, string(c)+" ")
}

// inQuotes reports whether the last cell of a line goes on in the next.
func inQuotes(line string, separator byte) bool {
	return strings.Count(line, `"`)%2 == 1 && (line[0] == '"' || strings.Contains(line, string([]byte{separator, '"'})))
}

// isHeader takes a first row for the names of columns, unless it has a key and a value, or a number that is not a year.
func isHeader(row []string) bool {
	return !slices.ContainsFunc(row, func(cell string) bool {
		year := span(cell, isDigit) == 4 && len(cell) <= 7 && (strings.HasPrefix(cell, "19") || strings.HasPrefix(cell, "20"))
		key, text := cutKey(cell)
		return isDigit(at(cell, 0)) && !year || key != "" && text != ""
	})
}

func (r *reader) addRow(names, row []string) {
	for i, cell := range row {
		if i < len(names) {
			r.add(names[i], cell)
		} else if key, text := cutKey(cell); key != "" {
			r.add(key, text)
		} else {
			r.add(strconv.Itoa(i), cell)
		}
	}
	r.end()
}

// cutKey splits "key: value" or "key=value". Anything else has no key.
func cutKey(s string) (key, text string) {
	s = strings.TrimLeft(s, " \t-*{[\"'")
	n := span(s, func(c byte) bool { return isWordByte(c) || isDigit(c) || c == '_' || c == ' ' })
	rest := strings.TrimLeft(s[n:], `"'*`)
	colon := at(rest, 0) == ':' && (len(rest) == 1 || oneOf(rest[1], " \t\"'*") || len(rest) < len(s)-n)
	if !isWordByte(at(s, 0)) || n > 40 || !colon && at(rest, 0) != '=' {
		return "", s
	}
	return strings.TrimSpace(s[:n]), rest[1:]
}

// addProse takes for fields each pair of capitalised words, each number or code, and each longer word.
func (r *reader) addProse(line string) {
	words, pairs, codes := strings.Fields(line), 0, 0
	capital := func(i int) bool {
		first, _ := utf8.DecodeRuneInString(strings.TrimLeft(words[i], `"'(*`))
		return unicode.IsUpper(first) && len(words[i]) > 1 && count(words[i], isDigit) == 0
	}
	for i, paired := 0, false; i < len(words); i++ {
		_, text := cutKey(words[i])
		second := paired
		switch paired = i+1 < len(words) && capital(i) && capital(i+1) && !oneOf(at(text, len(text)-1), ",;:."); {
		case paired:
			pairs++
			r.add("pair "+strconv.Itoa(pairs), text+" "+words[i+1])
		case second:
		case len(words) == 1 || count(text, isDigit) > 0:
			codes++
			r.add("code "+strconv.Itoa(codes), text)
		case len(text) > 3:
			r.add(wordsColumn, text)
		}
	}
	r.end()
}

// asUTF8 takes what is not UTF-8 for Windows-1252, as spreadsheets save it.
func asUTF8(s string) string {
	if !utf8.ValidString(s) {
		s, _ = charmap.Windows1252.NewDecoder().String(s) // every byte has a meaning
	}
	return s
}
