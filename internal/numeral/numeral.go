// Package numeral reads numbers as people write them, for the screen and for redaction.
package numeral

import (
	"net/netip"
	"strings"
)

// PartLen is the length of the part of a number, up to a space, that starts s.
func PartLen(s string) int {
	n := 0
	if at(s, 0) == '+' {
		n++
	}
	end := 0
	for {
		open := at(s, n) == '('
		if open {
			if n++; at(s, n) == '+' {
				n++
			}
		}
		size := Digits(s[n:])
		if size == 0 || open && at(s, n+size) != ')' {
			return end
		}
		if n += size; open {
			n++
		}
		end = n
		if c := at(s, n); c == '-' || c == '.' || c == '/' {
			n++
		}
	}
}

// IsQuantity reports whether a part is a decimal, a date, a time, a range of years
// or an IP address, and so belongs with no neighbour.
func IsQuantity(part string) bool {
	switch strings.Count(part, ".") {
	case 1:
		// Registries write phone numbers as +44.2079460018.
		return !strings.Contains(part, ")") && (part[0] != '+' || part[1] == '0' || len(part)-strings.IndexByte(part, '.') != 11)
	case 3:
		if _, err := netip.ParseAddr(part); err == nil {
			return true
		}
	}
	if len(part) < 7 || len(part) > 10 {
		return false
	}
	g := strings.FieldsFunc(part, func(r rune) bool { return r == '-' || r == '/' || r == '.' })
	year := func(s string) bool { return len(s) == 4 && s >= "1500" && s < "2200" }
	day := func(s string) bool { return len(s) == 1 || len(s) == 2 && s <= "31" }
	switch len(g) {
	case 2:
		return year(g[0]) && year(g[1])
	case 3:
		return day(g[1]) && (year(g[0]) && day(g[2]) || day(g[0]) && year(g[2])) || day(g[0]) && len(g[1]) == 2 && len(g[2]) == 2
	}
	return false
}

// Digits is how many ASCII digits start s.
func Digits(s string) int {
	n := 0
	for at(s, n)-'0' < 10 {
		n++
	}
	return n
}

// at is s[i], or 0 past the end.
func at(s string, i int) byte {
	if i >= len(s) {
		return 0
	}
	return s[i]
}
