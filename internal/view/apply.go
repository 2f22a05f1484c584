package view

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"math/big"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/redact"
	"example.com/cordon/internal/value"
)

// KeySize is the least length of a key for pseudonyms.
const KeySize = 32

// Func returns the function that gives v of a t, which Result must have accepted. It cannot
// fail. key is for a pseudonym, and words, the strings at v's Paths, are for a redact.
func (v View) Func(t *value.Type, key []byte, words []value.Value) func(value.Value) value.Value {
	n := v.length()
	switch v.Kind {
	case Prefix:
		return onText(func(s string) string {
			end := 0
			for i := 0; i < n && end < len(s); i++ {
				_, size := utf8.DecodeRuneInString(s[end:])
				end += size
			}
			return s[:end]
		})
	case Suffix:
		return onText(func(s string) string {
			start := len(s)
			for i := 0; i < n && start > 0; i++ {
				_, size := utf8.DecodeLastRuneInString(s[:start])
				start -= size
			}
			return s[start:]
		})
	case Domain:
		return onText(func(s string) string {
			if at := strings.LastIndexByte(s, '@'); at >= 0 {
				return strings.ToLower(s[at+1:])
			}
			return ""
		})
	case Band:
		width, _ := new(big.Rat).SetString(v.arg)
		return func(x value.Value) value.Value { return band(t, x, width) }
	case Pseudonym:
		return func(x value.Value) value.Value {
			mac := hmac.New(sha256.New, key)
			mac.Write(x) // equal values have equal bytes
			return quote(hex.EncodeToString(mac.Sum(nil)))
		}
	case Redact:
		plain := make([]string, len(words))
		for i, word := range words {
			plain[i] = unquote(word)
		}
		return onText(redact.With(plain))
	}
	return nil
}

// band works in decimal, so that 0.3 is a multiple of 0.1. A band that starts below
// the least t is given as that least value, which tells no more than the band does.
func band(t *value.Type, x value.Value, width *big.Rat) value.Value {
	r, finite := new(big.Rat).SetString(string(x))
	if !finite {
		return x
	}
	r.Quo(r, width)
	r.SetInt(new(big.Int).Div(r.Num(), r.Denom())).Mul(r, width) // Div rounds down
	switch t.Kind {
	case value.F32:
		f, _ := r.Float32()
		return jsontext.AppendFloat(nil, max(float64(f), -math.MaxFloat32), 32)
	case value.F64:
		f, _ := r.Float64()
		return jsontext.AppendFloat(nil, max(f, -math.MaxFloat64), 64)
	}
	if least := big.NewRat(-1<<(t.Kind.Bits()-1), 1); r.Cmp(least) < 0 {
		r = least
	}
	return value.Value(r.RatString())
}

func onText(f func(string) string) func(value.Value) value.Value {
	return func(x value.Value) value.Value { return quote(f(unquote(x))) }
}

// A Value's strings are well formed, so neither of these meets an error.

func unquote(x value.Value) string {
	s, _ := jsontext.AppendUnquote(nil, []byte(x))
	return string(s)
}

func quote(s string) value.Value {
	x, _ := jsontext.AppendQuote(nil, []byte(s))
	return x
}
