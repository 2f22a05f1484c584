// Package redact replaces the private parts of a text with tags.
package redact

import (
	"strings"
)

// A tag says what kind of thing was replaced. It never says which value a word
// came from, or how long it was. Where two overlap, the greater wins.
type tag uint8

const (
	kept tag = iota
	word
	number
	email
)

var tagText = [...]string{word: "[redacted]", number: "[number]", email: "[email]"}

// Text returns text with each word of the values in words, each email address, and each
// number long enough to be a phone's or a card's replaced by a tag. The rest keeps its
// bytes. It takes time linear in its input.
//
// The result depends on words only by which parts of text match them.
func Text(text string, words []string) string { return With(words)(text) }

// With returns Text for many texts, and reads words only once.
func With(words []string) func(text string) string { return vocabularyOf(words).redact }

func (v vocabulary) redact(text string) string {
	plain := fold(text)
	tags := make([]tag, len(text))
	marker := func(t tag) func(start, end int) {
		return func(start, end int) {
			for i := plain.source[start].start; i < plain.source[end-1].end; i++ {
				tags[i] = max(tags[i], t)
			}
		}
	}
	v.find(plain.text, marker(word))
	findNumbers(plain.text, marker(number))
	findEmails(plain.text, marker(email))

	var out strings.Builder
	for i, t := range tags {
		if t == kept {
			out.WriteByte(text[i])
		} else if i == 0 || tags[i-1] != t {
			out.WriteString(tagText[t])
		}
	}
	return out.String()
}
