package text

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns ` (did you mean "x"?)` for the known name closest to a
// mistyped one, or "" if none is close.
func Suggest(typed string, known []string) string {
	// The comparison is quadratic, and a task can choose both sides of it.
	budget := 1 << 22
	best, bestDistance := "", max(1, (len(typed)+1)/3)+1
	for _, name := range known {
		if budget -= (len(typed) + 1) * (len(name) + 1); budget < 0 {
			break
		}
		if d := levenshtein.ComputeDistance(fold(typed), fold(name)); d < bestDistance {
			best, bestDistance = name, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

func fold(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// Count writes a number with its noun: "1 step", "2 steps".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins words as a sentence does: "a, b and c".
func List(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
