package screen

import (
	"strings"

	"example.com/cordon/internal/numeral"
)

var (
	// callWords say that a sentence is about reaching someone.
	callWords = setOf(`phone phoned telephone tel mobile cell cellphone landline fax faxed hotline helpline voicemail
		call called calling calls dial dialed dialled ring rang text texted texts sms whatsapp message messages
		reach reachable contact contacted answer answering answered office home desk work
		anrufen erreichbar erreichen rufen appelez appeler joindre llame llamar llámame chiamare ligue bel`)
	// pointers lead from such a word to the number.
	pointers = setOf("at on to via me us him her them unter au al para op")
	// amountWords make the number beside them an amount, or the name of a thing.
	amountWords = setOf(`total sum count population revenue sales cost price amount budget rose fell grew increased decreased
		peaked stands stood isbn issn doi version build order invoice sku serial tracking part`)
	linkWords = setOf("or and if for to at on in after before between from when with please any anytime today tomorrow now x ext i but so as is about instead during until")
)

// hasPhoneForm reports whether n is written as only phone numbers are.
func hasPhoneForm(n number) bool {
	size := len(n.digits)
	if size < 8 || size > 15 {
		return false
	}
	if strings.HasPrefix(strings.TrimPrefix(n.text, "("), "+") {
		// Not a signed amount: +12500000, +12 500 000.
		amount := n.text[1:] == n.digits && size < 10 || isThousands(n.shape[1:])
		return n.digits[0] != '0' && (size >= 11 || !amount && n.digits[0] != '1')
	}
	groups := strings.FieldsFunc(n.shape, func(r rune) bool { return !isDigit(byte(r)) })
	if len(groups) == 1 || amountWords[lastWord(n.before)] {
		return false
	}
	if open := strings.IndexByte(n.text, '('); open >= 0 {
		// An area code, but not the year or volume of a citation.
		area, rest, _ := strings.Cut(n.text[open+1:], ")")
		year := len(area) == 4 && (area[:2] == "19" || area[:2] == "20")
		return (open == 0 || open == 2 && size == 11) && len(area) >= 2 && len(area) <= 5 && !year && count(rest, isDigit) >= 6
	}
	switch strings.TrimLeft(strings.TrimPrefix(strings.ReplaceAll(n.shape, " - ", "-"), "1"), "-. ") {
	case "3-3-4", "3.3.4", "3 3-4", "3/3-4", "3-4-4", "3-3-3-4", "2-2-2-2-2", "2.2.2.2.2":
		return true
	case "3 3 4":
		return n.digits[size-10] != '1'
	}
	// A trunk prefix (020 7946 0018) or an exit code (0044 20 7946 0018).
	if n.digits[0] != '0' || groups[0] == "1" || groups[len(groups)-1] == "1" || n.shape == "5-4" || n.shape == "4-4-2" || strings.HasPrefix(n.shape, "2 2 4 ") || n.shape == "3.3.3.3" {
		return false
	}
	if n.digits[1] == '0' {
		return size >= 12 && n.digits[2] != '0'
	}
	return size >= 9 && size <= 12 && !strings.HasPrefix(n.text, "01 02 03")
}

// isThousands reports whether a shape is that of 12 345 678 or 12.345.678.
func isThousands(shape string) bool {
	return shape[0] <= '3' && len(shape) > 2 && (strings.ReplaceAll(shape[1:], " 3", "") == "" || strings.ReplaceAll(shape[1:], ".3", "") == "")
}

// isPhoneInContext reports whether the sentence around n makes it a phone number.
func isPhoneInContext(n number) bool {
	if len(n.digits) < 7 || len(n.digits) > 15 {
		return false
	}
	before := n.before
	if i := strings.LastIndex(before, ". "); i >= 0 {
		before = before[i+2:]
	}
	next := ""
	for _, next = range words(n.after) {
		break
	}
	grouped := n.text != n.digits && (!isThousands(n.shape) || n.text[0] == '0')
	counts := len(next) > 3 && strings.HasSuffix(next, "s") || next == "people" || len(n.digits) < 9 && !linkWords[next]
	switch {
	case amountWords.anyIn(before) && (!grouped || amountWords[lastWord(before)]):
		return false
	case grouped:
		return callWords.anyIn(before) || callWords[next]
	case at(n.after, 0) == ' ' && isLetter(at(n.after, 1)) && counts:
		return false
	}
	last := lastWord(before)
	return strings.HasSuffix(before, " ") && isWordByte(at(before, len(before)-2)) &&
		(pointers[last] && callWords.anyIn(before) || last == "call" || last == "dial" || last == "ring" || last == "text")
}

func lastWord(s string) (last string) {
	for _, word := range words(s) {
		last = word
	}
	return last
}

// startsWithPhone reports whether a value labelled as a phone number can be one.
func startsWithPhone(value string) bool {
	end := 0
	for i := 0; i < len(value); {
		n := numeral.PartLen(value[i:])
		// A column of floats writes 4155550134.0.
		part := strings.TrimSuffix(value[i:i+n], ".0")
		if n == 0 || numeral.IsQuantity(part) && (len(part) != 8 || part[3] != '.' || part[0] == '0') {
			break
		}
		end = i + len(part)
		i += n + span(value[i+n:], func(c byte) bool { return oneOf(c, " -/") })
	}
	digits := count(value[:end], isDigit)
	return digits >= 7 || digits == 6 && end > 6
}
