package value

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

func (p *parser) leaf(t *Type) error {
	switch t.Kind {
	case Bool:
		if p.dec.PeekKind() == 't' {
			p.out = append(p.out, "true"...)
			return p.expect(t, 't')
		}
		p.out = append(p.out, "false"...)
		return p.expect(t, 'f')
	case F32, F64:
		return p.float(t)
	case String:
		if p.Yield != nil {
			return p.textInPieces(t)
		}
		return p.text(t)
	case Char, File, Dir:
		return p.text(t)
	default:
		return p.integer(t)
	}
}

// raw reads a string or number as it was written. The next read overwrites it.
func (p *parser) raw(t *Type, kind jsontext.Kind) ([]byte, error) {
	if p.dec.PeekKind() != kind {
		return nil, p.mismatch(t)
	}
	return p.dec.ReadValue()
}

func (p *parser) string(t *Type) ([]byte, error) {
	raw, err := p.raw(t, '"')
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	p.scratch, err = jsontext.AppendUnquote(p.scratch[:0], raw)
	return p.scratch, err
}

func (p *parser) text(t *Type) error {
	s, err := p.string(t)
	if err != nil {
		return err
	}
	if t.Kind == Char && utf8.RuneCount(s) != 1 {
		return fmt.Errorf("want one character, got %.40q", s)
	}
	if (t.Kind == File || t.Kind == Dir) && p.Bulk != nil {
		name, err := p.Bulk(t.Kind, p.at(), string(s))
		if err != nil {
			return err
		}
		s = []byte(name)
	}
	p.out, err = jsontext.AppendQuote(p.out, s)
	return err
}

// Bits returns the width of a number's kind.
func (k Kind) Bits() int {
	bits, _ := strconv.Atoi(string(k[1:]))
	return bits
}

func (p *parser) integer(t *Type) error {
	raw, err := p.raw(t, '0')
	if err != nil {
		return err
	}
	digits := raw
	// Spreadsheets and data frames write whole numbers as 5.0.
	if whole, fraction, ok := bytes.Cut(raw, []byte(".")); ok && len(bytes.Trim(fraction, "0")) == 0 {
		digits = whole
	}
	if string(digits) == "-0" {
		digits = digits[1:]
	}
	if t.Kind[0] == 'u' {
		_, err = strconv.ParseUint(string(digits), 10, t.Kind.Bits())
	} else {
		_, err = strconv.ParseInt(string(digits), 10, t.Kind.Bits())
	}
	if err != nil {
		low, high := int64(0), uint64(math.MaxUint64)>>(64-t.Kind.Bits())
		if t.Kind[0] == 's' {
			high >>= 1
			low = -int64(high) - 1
		}
		return fmt.Errorf("want a %s (a whole number from %d to %d, in digits), got %.40s", t.Kind, low, high, raw)
	}
	p.out = append(p.out, digits...)
	return nil
}

func (p *parser) float(t *Type) error {
	if p.dec.PeekKind() == '"' {
		s, err := p.string(t)
		if err != nil {
			return err
		}
		if name := string(s); name != "NaN" && name != "Infinity" && name != "-Infinity" {
			return fmt.Errorf(`want a number, "NaN", "Infinity" or "-Infinity", got the string %.40q`, s)
		}
		p.out = appendName(p.out, string(s))
		return nil
	}
	raw, err := p.raw(t, '0')
	if err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(raw), t.Kind.Bits())
	if err != nil {
		return fmt.Errorf("%.40s is out of range for an %s", raw, t.Kind)
	}
	p.out = jsontext.AppendFloat(p.out, f, t.Kind.Bits())
	return nil
}

// bytes reads a list<u8>, written as base64 or as an array.
func (p *parser) bytes(t *Type) error {
	var data []byte
	if p.dec.PeekKind() == '"' {
		s, err := p.string(t)
		if err != nil {
			return err
		}
		if data, err = base64.StdEncoding.AppendDecode(nil, s); err != nil {
			return errors.New("want standard base64 with padding, or an array of bytes")
		}
	} else {
		start := len(p.out)
		if err := p.array(t); err != nil {
			return err
		}
		for element := range members(p.out[start:]) {
			data = append(data, byteOf(element))
		}
		p.out = p.out[:start]
	}
	p.out = appendBase64(p.out, data)
	return nil
}
