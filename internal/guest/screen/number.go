package screen

import (
	"strconv"
	"strings"

	"example.com/cordon/internal/numeral"
)

// A number is groups of digits that may belong together.
type number struct {
	text          string // (020) 7946-0018
	digits        string // 02079460018
	shape         string // (3) 4-4
	before, after string
}

func numberAt(s string, start, end int) number {
	n := number{text: s[start:end]}
	n.before, n.after = around(s, start, end)
	var digits, shape []byte
	for i := start; i < end; {
		if size := span(s[i:end], isDigit); size > 0 {
			digits = append(digits, s[i:i+size]...)
			shape = strconv.AppendInt(shape, int64(size), 10)
			i += size
		} else {
			shape = append(shape, s[i])
			i++
		}
	}
	n.digits, n.shape = string(digits), string(shape)
	return n
}

// standsAlone reports whether s[start:end] is no piece of a word, a time or an amount.
func standsAlone(s string, start, end int) bool {
	prev, next := at(s, start-1), at(s, end)
	switch {
	case isDigit(s[start]) && (isLetter(prev) || oneOf(prev, "$.") && (prev == '$' || !isLetter(at(s, start-2)))), s[start] == '+' && isAlnum(prev):
		return false
	case prev == '-' && isHex(at(s, start-2)) && next == '-' && isHex(at(s, end+1)) && at(s, start+4) == '-' && end-start <= 14:
		return false // the middle of a UUID
	case isLetter(next):
		return next == 'x' && isDigit(at(s, end+1)) || strings.HasPrefix(s[end:], "ext")
	case next == ':' && end-start <= 2, prev == ':' && end-start <= 2 && isDigit(at(s, start-2)):
		return false
	case prev == ',' && isDigit(at(s, start-2)):
		// After seconds or among semicolons, a comma is the decimal mark.
		before, after := around(s, start, end)
		decimal := at(s, start-4) == ':' && end-start <= 9 || strings.Contains(before, ";") || strings.Contains(after, ";")
		return !decimal || span(s[start:end], isDigit) < end-start
	}
	return next != '%'
}

// findNumbers finds the cards, SSNs and phone numbers that need no label.
func findNumbers(s string) (found flags) {
	var row [][2]int // parts with one space between each
	for i := 0; i < len(s); {
		if c := s[i]; !isDigit(c) && c != '+' && c != '(' {
			i++
			continue
		}
		end := i + numeral.PartLen(s[i:])
		if end == i {
			i++
			continue
		}
		// A column of floats writes 4111111111111111.0.
		if end-i > 14 && strings.HasSuffix(s[i:end], ".0") {
			end -= 2
		}
		if standsAlone(s, i, end) && !numeral.IsQuantity(s[i:end]) {
			if len(row) > 0 {
				if gap := s[row[len(row)-1][1]:i]; gap != " " && gap != " - " && gap != " / " || s[i] == '+' {
					found |= judgeRow(s, row)
					row = row[:0]
				}
			}
			row = append(row, [2]int{i, end})
		}
		i = end
	}
	return found | judgeRow(s, row)
}

func judgeRow(s string, row [][2]int) (found flags) {
	judge := func(start, end int, whole bool) {
		if end-start < 7 || end-start > 32 {
			return
		}
		n := numberAt(s, start, end)
		switch {
		case isCard(n):
			found |= financial
		case (n.shape == "3-2-4" || n.shape == "3.2.4" || whole && n.shape == "3 2 4") && isSSN(n.digits):
			found |= ssn
		case n.shape == "3.3.3-2": // Brazil's CPF
			found |= pii
		case hasPhoneForm(n), whole && isPhoneInContext(n):
			found |= pii
		}
	}
	// In a longer row, a table's most likely, neighbours are not joined.
	if len(row) > 0 && len(row) <= 7 {
		judge(row[0][0], row[len(row)-1][1], true)
	}
	if len(row) == 1 {
		return found
	}
	width := func(i int) int {
		if i < 0 || i >= len(row) {
			return 0
		}
		return row[i][1] - row[i][0]
	}
	for i, part := range row {
		judge(part[0], part[1], false)
		switch first := s[part[0]]; {
		case first == '+' || first == '(':
			for _, last := range row[i+1 : min(len(row), i+5)] {
				judge(part[0], last[1], false)
			}
		case width(i) == 4 && width(i-1) != 4 && width(i+3) == 4 && width(i+4) != 4:
			// A card beside its expiry date or code.
			found |= when(isCard(numberAt(s, part[0], row[i+3][1])), financial)
		}
	}
	return found
}

// isSSN leaves out the numbers that are never issued. Taxpayer numbers, from 900, count.
func isSSN(digits string) bool {
	return digits[:3] != "000" && digits[3:5] != "00" && digits[5:] != "0000"
}
