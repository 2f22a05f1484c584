package screen

import "strings"

const minRandom = 24

func isTokenByte(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '_' || c == '-' }

// findRandom finds keys of no known form, and encoded data. UUIDs pass, and so
// does hex of a common digest's length.
func findRandom(s string) flags {
	for _, t := range runs(s, isTokenByte) {
		if len(t) < minRandom {
			continue
		}
		var rest strings.Builder
		for _, piece := range runs(t, isAlnum) {
			digits := strings.TrimPrefix(piece, "0x")
			switch n := len(digits); {
			case span(digits, isHex) < n:
				if len(piece) >= minRandom && isRandom(piece) {
					return entropy
				}
				rest.WriteString(piece + "-")
			case n > 40 && n != 56 && n != 64 && n != 96 && n != 128 && count(digits, isLetter) > 0 && shannon(digits) > 2.5:
				return entropy
			}
		}
		// Base64 is broken by its own punctuation far less often than a name is.
		if t := rest.String(); len(t) > minRandom && strings.Count(t, "-")*6 < len(t) && isRandom(t) {
			return entropy
		}
	}
	return 0
}

// isRandom reports whether t moves between capitals, small letters and digits
// more often than words and names do.
func isRandom(t string) bool {
	changes, wordy, run := 0, 0, 0
	for i := range len(t) {
		prev, c := at(t, i-1), t[i]
		if isAlnum(prev) && isAlnum(c) && (isDigit(prev) != isDigit(c) || isLower(prev) && isUpper(c)) {
			changes++
		}
		if run++; !isLower(c) {
			run = 0
		} else if run >= 3 {
			wordy++
		}
	}
	percent := func(n int) int { return 100 * n / len(t) }
	upper, lower := percent(count(t, isUpper)), percent(count(t, isLower))
	restless := percent(changes) >= 25 && (upper == 0 || percent(wordy) < 25)
	even := percent(changes) >= 15 && upper >= 28 && lower >= 25 && percent(wordy) < 15
	return (restless || even) && shannon(t) >= 3.7
}
