package rows

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/value"
)

// appendCell appends the JSON of a cell, read as a t.
func (s *sheet) appendCell(out []byte, t *value.Type, cell string) ([]byte, error) {
	if err := s.checkText([]byte(cell)); err != nil {
		return nil, fmt.Errorf("%.40q: %w", cell, err)
	}
	word := strings.TrimSpace(cell)
	if t.Kind == value.Option {
		if word == "" {
			return append(out, value.Null...), nil
		}
		if t.Elem.Kind != value.Option {
			t = t.Elem
		}
	}
	switch t.Kind {
	case value.String, value.Char, value.File, value.Dir:
		return jsontext.AppendQuote(out, cell)
	}
	if word == "" {
		return nil, fmt.Errorf("the cell is empty: write a value of type %.100s", t)
	}
	switch t.Kind {
	case value.Bool:
		return appendBool(out, word)
	case value.U8, value.U16, value.U32, value.U64, value.S8, value.S16, value.S32, value.S64, value.F32, value.F64:
		number, err := readNumber(word, t.Kind[0] != 'f', s.comma == ';')
		if err != nil {
			return nil, fmt.Errorf("%.40q %w", word, err)
		}
		return append(out, number...), nil
	}
	data := []byte(word)
	named := t.Kind == value.Enum || t.Kind == value.Variant || t.Kind == value.Result
	if (named || t.Kind == value.List && t.Elem.Kind == value.U8) && !strings.ContainsAny(word[:1], `{["`) {
		data, _ = jsontext.AppendQuote(nil, caseName(t, word)) // it is valid UTF-8
	}
	v, err := value.Parse(t, data)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not JSON for %.100s: %w", word, t, err)
	}
	return append(out, v...), nil
}

// caseName returns the one case of t that word spells loosely, or else word.
func caseName(t *value.Type, word string) string {
	if t.Index(word) >= 0 {
		return word
	}
	name, folded, count := word, fold(word), 0
	for _, f := range t.Fields {
		if fold(f.Name) == folded {
			name = f.Name
			count++
		}
	}
	if count != 1 {
		return word
	}
	return name
}

func appendBool(out []byte, word string) ([]byte, error) {
	switch strings.ToLower(word) {
	case "true", "t", "yes", "y", "1":
		return append(out, "true"...), nil
	case "false", "f", "no", "n", "0":
		return append(out, "false"...), nil
	}
	return nil, fmt.Errorf("%.40q is not a bool: write true or false", word)
}

var (
	// A mark before exactly three digits may be a decimal mark, or may group thousands.
	eitherWay = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	decimal   = regexp.MustCompile(`^(\d*)(?:[.,](\d*))?([eE][-+]?\d+)?$`)
	grouped   = regexp.MustCompile(`^([1-9]\d{0,2}(?:,\d{3})+)(?:\.(\d+))?$|^([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$|` +
		`^([1-9]\d{0,2}(?:[ '’\x{a0}\x{202f}]\d{3})+)(?:[.,](\d+))?$`)
)

// readNumber returns the JSON of a number as a spreadsheet writes it. Its error
// follows the word. A file with semicolons probably has decimal commas.
func readNumber(word string, integer, semicolons bool) (string, error) {
	sign := ""
	for _, mark := range []string{"-", "−", "+"} {
		if rest, ok := strings.CutPrefix(word, mark); ok {
			if word = rest; mark != "+" {
				sign = "-"
			}
			break
		}
	}
	whole, fraction, _ := strings.Cut(word, ".")
	exponent := ""
	if !digits(word) && (integer || semicolons || fraction == "") && eitherWay.MatchString(word) {
		before, after := word[:len(word)-4], word[len(word)-3:]
		if integer {
			return "", fmt.Errorf("is ambiguous: write %s without a separator, or a whole number without decimals", sign+before+after)
		}
		return "", fmt.Errorf("is ambiguous: write %s for thousands, or %s for a fraction", sign+before+after, sign+before+"."+after+"0")
	}
	if !digits(whole) || !digits(fraction) {
		if m := decimal.FindStringSubmatch(word); m != nil {
			whole, fraction, exponent = m[1], m[2], m[3]
		} else if m := grouped.FindStringSubmatch(word); m != nil {
			whole, fraction = strings.Map(onlyDigit, m[1]+m[3]+m[5]), m[2]+m[4]+m[6]
		} else if lower := strings.ToLower(word); !integer && lower == "nan" {
			return `"NaN"`, nil
		} else if !integer && (lower == "inf" || lower == "infinity") {
			return `"` + sign + `Infinity"`, nil
		} else {
			whole, fraction = "", ""
		}
	}
	switch {
	case whole == "" && fraction == "":
		return "", errors.New("is not a number: write digits, with no unit or symbol")
	case integer && exponent != "":
		return "", errors.New("may have lost digits to a spreadsheet: format the column as a number without decimals, and export it again")
	case integer && strings.Trim(fraction, "0") != "":
		return "", errors.New("is not a whole number: round it")
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if integer || fraction == "" {
		return sign + whole + exponent, nil
	}
	return sign + whole + "." + fraction + exponent, nil
}

func digits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return onlyDigit(r) < 0 })
}

func onlyDigit(r rune) rune {
	if r < '0' || r > '9' {
		return -1
	}
	return r
}
