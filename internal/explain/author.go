package explain

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/text"
)

// authorsWords quotes a version and a description. Every line is marked, and is too short for a
// terminal to wrap, so that none can pass for Cordon's own.
func authorsWords(b *strings.Builder, version, description string) {
	const width = 72 // in bytes, of which no character has fewer than it has columns
	if version+description == "" {
		return
	}
	b.WriteString("  The author's words, unverified:\n")
	if version != "" {
		version = "Version " + version
	}
	for _, paragraph := range []string{version, description} {
		for rest := text.Escape(strings.Join(strings.Fields(paragraph), " ")); rest != ""; {
			end := len(rest)
			if end > width {
				if end = strings.LastIndexByte(rest[:width+1], ' '); end <= 0 {
					for end = width; !utf8.RuneStart(rest[end]); {
						end--
					}
				}
			}
			fmt.Fprintf(b, "    > %s\n", rest[:end])
			rest = strings.TrimPrefix(rest[end:], " ")
		}
	}
}
