package screen

import (
	"slices"
	"strings"
)

var cardWords = setOf("card cards cc ccn credit debit pan visa mastercard maestro amex discover jcb diners carte karte kreditkarte tarjeta carta cartão")

// issuers are the ranges of a card's first four digits, with the lengths in use.
var issuers = [...]struct {
	from, to string
	lengths  []int
}{
	{"1800", "1800", []int{15}}, {"2131", "2131", []int{15}}, // JCB
	{"2200", "2204", []int{16}}, {"2221", "2720", []int{16}}, // Mir, Mastercard
	{"3000", "3059", []int{14, 16}}, {"3600", "3699", []int{14, 16}}, {"3800", "3999", []int{14, 16}}, // Diners Club
	{"3400", "3499", []int{15}}, {"3700", "3799", []int{15}}, // American Express
	{"3500", "3599", []int{16, 19}},     // JCB
	{"4000", "4999", []int{13, 16, 19}}, // Visa
	{"5000", "6999", []int{16, 19}},     // Mastercard, Maestro, Discover, UnionPay, RuPay
}

func luhn(digits string) bool {
	sum := 0
	for i := range len(digits) {
		d := int(digits[len(digits)-1-i] - '0')
		if i%2 == 1 {
			d = d*2%10 + d/5
		}
		sum += d
	}
	return sum > 0 && sum%10 == 0
}

// isCard reports whether n is a card number by its checksum and either its
// issuer or a word nearby.
func isCard(n number) bool {
	if len(n.digits) < 12 || len(n.digits) > 19 || !luhn(n.digits) {
		return false
	}
	switch strings.NewReplacer("-", " ", ".", " ").Replace(n.shape) {
	case "12", "13", "14", "15", "16", "17", "18", "19", "4 4 4", "4 4 4 1", "4 4 5", "4 4 4 2", "4 4 4 3", "4 4 4 4", "4 4 4 4 3", "4 6 4", "4 6 5":
	default:
		return false
	}
	for _, issuer := range issuers {
		if first := n.digits[:4]; first >= issuer.from && first <= issuer.to && slices.Contains(issuer.lengths, len(n.digits)) {
			return true
		}
	}
	return cardWords.anyIn(n.before) || cardWords.anyIn(n.after)
}

// ibanCountries lists the countries of each length of IBAN.
var ibanCountries = [...]string{
	15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
	22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
	25: "LY PT ST", 26: "IR IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
	29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}

func findIBANs(s string) flags {
	for i := 0; i+15 <= len(s); i++ {
		if !isDigit(s[i+2]) || !isLetter(s[i+1]) || !isLetter(s[i]) || !isDigit(s[i+3]) {
			continue
		}
		if isAlnum(at(s, i-1)) && !strings.HasSuffix(s[:i], "IBAN") {
			continue
		}
		if span(s[i:i+9], isHex) == 8 && s[i+8] == '-' {
			continue // a UUID
		}
		country := strings.ToUpper(s[i : i+2])
		length := slices.IndexFunc(ibanCountries[:], func(list string) bool { return strings.Contains(list, country) })
		iban := make([]byte, 0, len(ibanCountries))
		j := i
		for ; len(iban) < length && j < min(len(s), i+2*length) && (isAlnum(s[j]) || oneOf(s[j], " -.\n")); j++ {
			if isAlnum(s[j]) {
				iban = append(iban, s[j])
			}
		}
		if len(iban) == length && !isAlnum(at(s, j)) && mod97(append(iban[4:], iban[:4]...)) == 1 {
			return financial
		}
	}
	return 0
}

func mod97(s []byte) (rest int) {
	for _, c := range s {
		if isDigit(c) {
			rest = (rest*10 + int(c-'0')) % 97
		} else {
			rest = (rest*100 + int(c|0x20-'a') + 10) % 97
		}
	}
	return rest
}
