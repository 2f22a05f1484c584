package screen

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxWords is how many of a field's first words are compared.
const maxWords = 8

// A word is a run of letters and digits, without its case or accents.
type word struct {
	hash     uint64
	size     uint8
	figure   bool // it is a number
	digit    bool // it has one
	lettered bool // it is no part of a date or a quantity
}

func hashOf(s string) uint64 {
	h := uint64(14695981039346656037) // FNV-1a
	for i := range len(s) {
		c := s[i]
		if isUpper(c) {
			c |= 0x20
		}
		h = (h ^ uint64(c)) * 1099511628211
	}
	return h
}

func mix(a, b uint64) uint64 {
	h := (a*0x9e3779b97f4a7c15 + b) * 0xbf58476d1ce4e5b9
	return h ^ h>>31
}

// plainLetters leaves only letters outside ASCII, each in one spelling. Scripts
// that have no spaces get one round each character.
func plainLetters(s string) string {
	if span(s, func(c byte) bool { return c < utf8.RuneSelf }) == len(s) {
		return s
	}
	var b strings.Builder
	for _, r := range norm.NFD.String(s) {
		switch {
		case r < utf8.RuneSelf:
			b.WriteRune(r)
		case unicode.IsMark(r):
		case r == 'ß':
			b.WriteString("ss")
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana):
			b.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r):
			b.WriteRune(unicode.ToLower(unicode.ToUpper(r)))
		default:
			b.WriteByte(' ')
		}
	}
	return b.String()
}

// appendWords adds the words of s until there are most. 037.50 is 37.5.
func appendWords(words []word, s string, most int) []word {
	s = plainLetters(s)
	for i := 0; i < len(s) && len(words) < most; i++ {
		start, digits, points := i, 0, 0
		for ; i < len(s); i++ {
			if c := s[i]; isDigit(c) {
				digits++
			} else if c == '.' && digits > 0 && digits+points == i-start && isDigit(at(s, i+1)) {
				points++
			} else if !isWordByte(c) {
				break
			}
		}
		text := s[start:i]
		if text == "" {
			continue
		}
		w := word{size: uint8(min(len(text), 255)), figure: digits+points == len(text), digit: digits > 0}
		if w.lettered = !w.figure && (!isDigit(text[0]) || len(text) >= 8); w.figure {
			if points == 1 {
				text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
			}
			text = strings.TrimLeft(text, "0")
		}
		w.hash = hashOf(text)
		words = append(words, w)
	}
	return words
}

// keyOf identifies a sequence of words. "Lovelace, Ada" is "Ada Lovelace".
func keyOf(words []word) (key uint64) {
	if len(words) == 2 && !words[0].figure && !words[1].figure {
		return mix(2, words[0].hash+words[1].hash)
	}
	for _, w := range words {
		key = mix(key, w.hash)
	}
	return key
}

type hashSet map[uint64]bool

func hashesOf(list string) hashSet {
	set := hashSet{}
	for word := range setOf(list) {
		set[hashOf(word)] = true
	}
	return set
}

var dateWords = hashesOf(`jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july
	august september october november december mon tue wed thu fri sat sun am pm utc gmt`)

// A value is the content of some field of the input that the output may have too.
type value struct {
	rows    []*row // some of those that have it
	key     uint64
	records int // how many have it
	size    int
	words   int
	digit   bool
	text    bool // it is not a number or a date

	counted bool    // in the lists of its sheets
	record  int64   // the last that had it,
	column  *source // and where
	sheet   *sheet  // the last that had it,
	listed  int     // and in how many of rows
}

func newValue(key uint64, words []word) *value {
	v := &value{key: key, words: len(words)}
	for _, w := range words {
		v.size += int(w.size)
		v.digit = v.digit || w.digit
	}
	v.text = slices.ContainsFunc(words, func(w word) bool { return w.lettered && (!v.digit || !dateWords[w.hash]) })
	return v
}

// A sieve is a Bloom filter: it has all that was added, and little else.
type sieve []uint64

func (s sieve) place(key uint64) (*uint64, uint64) {
	return &s[(key>>32)*uint64(len(s))>>32], 1<<(key&63) | 1<<(key>>6&63) | 1<<(key>>12&63)
}

func (s sieve) add(key uint64) {
	cell, bits := s.place(key)
	*cell |= bits
}

func (s sieve) has(key uint64) bool {
	cell, bits := s.place(key)
	return *cell&bits == bits
}
