package redact

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A script says how words are told apart. Where no space ends a word, its value
// is how many characters in a row must match.
type script int

const (
	noScript script = -1 // the character is no part of a word
	spaced   script = 0
	syllabic script = 2
	unspaced script = 4
)

func scriptOf(r rune) script {
	switch {
	case !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r):
		return noScript
	case r < utf8.RuneSelf:
		return spaced
	// Korean has spaces, but joins particles to names.
	case r == 'ー', unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo, unicode.Yi):
		return syllabic
	case unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Javanese, unicode.Balinese, unicode.Tai_Tham):
		return unspaced
	}
	return spaced
}

// runs yields each longest run of one script in s.
func runs(s string) iter.Seq2[extent, script] {
	return func(yield func(extent, script) bool) {
		start, current := 0, noScript
		for i, r := range s + " " {
			if next := scriptOf(r); next != current {
				if current != noScript && !yield(extent{start, i}, current) {
					return
				}
				start, current = i, next
			}
		}
	}
}

// prefix is the first n characters of s, if it has so many.
func prefix(s string, n script) (string, bool) {
	end := 0
	for ; n > 0 && end < len(s); n-- {
		_, size := utf8.DecodeRuneInString(s[end:])
		end += size
	}
	return s[:end], n == 0
}

// A vocabulary holds whole words, and pieces of those whose script has no spaces.
type vocabulary map[string]bool

func vocabularyOf(values []string) vocabulary {
	v := vocabulary{}
	for _, value := range values {
		s := fold(value).text
		var joined strings.Builder // SW1A 1AA is also written SW1A1AA
		for run, script := range runs(s) {
			word := s[run.start:run.end]
			joined.WriteString(word)
			v[word] = true
			for i := range word {
				if piece, whole := prefix(word[i:], script); whole && script != spaced {
					v[piece] = true
				}
			}
		}
		v[joined.String()] = true
	}
	return v
}

func (v vocabulary) find(s string, found func(start, end int)) {
	for run, script := range runs(s) {
		word := s[run.start:run.end]
		if script == spaced {
			if v[word] {
				found(run.start, run.end)
			}
			continue
		}
		for i := range word {
			for n := range script {
				if piece, _ := prefix(word[i:], n+1); v[piece] {
					found(run.start+i, run.start+i+len(piece))
				}
			}
		}
	}
}
