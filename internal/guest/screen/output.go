package screen

import (
	"iter"
	"math"
	"slices"
	"strings"
)

const (
	maxRowValues = 32 // a longer row is read as several
	maxListed    = 64 // rows of one sheet that a value leads to, which bounds the work for a record
)

// extremes are the statistics that are one record's value.
var extremes = hashesOf(`min max minimum maximum median highest lowest earliest latest oldest youngest largest smallest
	longest shortest peak range mode percentile quartile p50 p90 p95 p99`)

// A sheet is a file of the output, or a part of a large one.
type sheet struct {
	file     int
	words    []word
	ends     []int32 // of each row, in words
	extremes bool    // it speaks of some

	rows   []row
	lists  map[*source]int // how many of a column's values it has
	copies *dataset        // the verdict
}

func newSheet(file int, s string) *sheet {
	h := &sheet{file: file, lists: map[*source]int{}}
	for text := range rowsOf(s) {
		before := len(h.words)
		if h.words = appendWords(h.words, text, math.MaxInt); len(h.words) > before {
			h.ends = append(h.ends, int32(len(h.words)))
		}
	}
	h.extremes = slices.ContainsFunc(h.words, func(w word) bool { return extremes[w.hash] })
	return h
}

// rowWords yields the words of each row.
func (h *sheet) rowWords(yield func([]word) bool) {
	start := int32(0)
	for _, end := range h.ends {
		if !yield(h.words[start:end]) {
			return
		}
		start = end
	}
}

// A row is the values of the input that are in one row of the output.
type row struct {
	values []*value
	sheet  *sheet
	first  *row     // of the sheet's rows that are the same
	bare   *dataset // has a record that accounts for all its numbers
	source *dataset // has the record that gave the score
	record int64    // the last that was compared with it
	score  float32
	index  int32
	figure bool // it has a number that the input has not
}

// findValues makes the sheet's rows. The longest value at each place counts.
func (h *sheet) findValues(values map[uint64]*value) {
	for words := range h.rowWords {
		r := row{sheet: h}
		for len(words) > 0 {
			n := min(len(words), maxWords)
			for n > 0 && values[keyOf(words[:n])] == nil {
				n--
			}
			if n == 0 {
				r.figure = r.figure || words[0].figure
			} else if v := values[keyOf(words[:n])]; !slices.Contains(r.values, v) {
				r.values = append(r.values, v)
			} else if !v.text && h.extremes {
				r.figure = true // the least and the most of a group of one
			}
			if words = words[max(n, 1):]; len(r.values) == maxRowValues || len(words) == 0 && len(r.values) > 0 {
				r.index = int32(len(h.rows))
				h.rows, r = append(h.rows, r), row{sheet: h}
			}
		}
	}
	h.words, h.ends = nil, nil
}

// rowsOf splits text of any format into what may each be one record: a line, a
// sentence, a list in a list, or the keys and values up to a key's second use.
func rowsOf(s string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var keys []string
		start, line := 0, 0
		for i := range len(s) {
			cut, key := -1, ""
			switch s[i] {
			case '\n':
				if !goesOn(s[line:i], s[i+1:], len(keys) > 0) {
					cut = i
				}
				line = i + 1
			case ']', ')', '}':
				if next := at(strings.TrimLeft(s[i+1:min(len(s), i+40)], ", \t\n"), 0); at(s, i+1) == ',' && oneOf(next, "[({") {
					cut = i
				}
			case '.':
				if i > 3 && at(s, i+1) == ' ' && isUpper(at(s, i+2)) && !strings.ContainsAny(s[i-3:i], " .") {
					cut = i
				}
			case ':', '=', '>':
				var from int
				if key, from = keyBefore(s[start:], i-start); key != "" && (slices.Contains(keys, key) || len(keys) == maxFields) {
					cut = start + from
				}
			}
			if cut >= 0 {
				if !yield(s[start:cut]) {
					return
				}
				start, keys = cut, keys[:0]
			}
			if key != "" {
				keys = append(keys, key)
			}
		}
		yield(s[start:])
	}
}

// goesOn reports whether the row that a line is in takes in the start of rest.
func goesOn(line, rest string, keyed bool) bool {
	if at(line, 0) == ' ' && strings.HasSuffix(line, ",") && strings.Count(line, ",") == 1 {
		return true
	}
	next, _, _ := strings.Cut(rest[:min(len(rest), 80)], "\n")
	key, _ := cutKey(next)
	return keyed && (key != "" || oneOf(at(strings.TrimSpace(next), 0), "}]<"))
}

// keyBefore returns the key or tag that the punctuation at s[end] ends, and where it starts.
func keyBefore(s string, end int) (string, int) {
	mark, text := s[end], strings.TrimRight(s[max(0, end-40):end], `"'* `)
	start := len(text)
	for c := at(text, start-1); isWordByte(c) || isDigit(c) || c == '_' || c == ' ' && mark == ':'; c = at(text, start-1) {
		start--
	}
	key := strings.TrimSpace(text[start:])
	separator := mark == ':' && !oneOf(at(s, end+1), " \t\n*") && !oneOf(at(s, end-1), `"'`)
	if !isWordByte(at(key, 0)) || separator || mark == '>' && (at(text, start-1) != '<' || key == "td" || key == "th") {
		return "", 0
	}
	return key, max(0, end-40) + start
}
