package screen

import (
	"iter"
	"math"
	"strings"
)

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLower(c byte) bool  { return c-'a' < 26 }
func isUpper(c byte) bool  { return c-'A' < 26 }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isHex(c byte) bool    { return isDigit(c) || c|0x20-'a' < 6 }

// isWordByte takes every byte outside ASCII for part of a letter.
func isWordByte(c byte) bool { return isLetter(c) || c >= 0x80 }

func oneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// at is s[i], or 0 outside s.
func at(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

// span is the length of the prefix of s whose bytes are all in a class.
func span(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

func count(s string, in func(byte) bool) (n int) {
	for i := range len(s) {
		if in(s[i]) {
			n++
		}
	}
	return n
}

// runs yields each longest run of bytes of a class, with its offset.
func runs(s string, in func(byte) bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i := 0; i < len(s); i++ {
			n := span(s[i:], in)
			if n > 0 && !yield(i, s[i:i+n]) {
				return
			}
			i += n
		}
	}
}

// wordLen is the length of the word that starts s. Both homePhone and
// SSNValue are two words.
func wordLen(s string) int {
	n := 0
	for n < len(s) && isWordByte(s[n]) {
		if n > 0 && isUpper(s[n]) && (isLower(s[n-1]) || isLower(at(s, n+1)) && isLower(at(s, n+2))) {
			break
		}
		n++
	}
	return n
}

// words yields each word in lower case, with the offset of its end.
func words(s string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i := 0; i < len(s); {
			n := wordLen(s[i:])
			if n > 0 && !yield(i+n, strings.ToLower(s[i:i+n])) {
				return
			}
			i += max(n, 1)
		}
	}
}

type wordSet map[string]bool

func setOf(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

func (set wordSet) anyIn(s string) bool {
	for _, word := range words(s) {
		if set[word] {
			return true
		}
	}
	return false
}

// around returns the nearby parts of the line on each side of s[start:end].
func around(s string, start, end int) (before, after string) {
	before = s[max(0, start-80):start]
	after, _, _ = strings.Cut(s[end:min(len(s), end+40)], "\n")
	return before[strings.LastIndexByte(before, '\n')+1:], after
}

// shannon is the entropy of the bytes of s, in bits each.
func shannon(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, n := range counts {
		if n > 0 {
			p := float64(n) / float64(len(s))
			bits -= p * math.Log2(p)
		}
	}
	return bits
}
