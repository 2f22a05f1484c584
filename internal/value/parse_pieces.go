package value

import (
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// piece is about how many bytes the parser works on before it yields.
const piece = 32 << 10

// yielding lets the parser be held up while the decoder scans one long token.
type yielding struct {
	io.Reader
	yield func()
}

func (y yielding) Read(p []byte) (int, error) {
	y.yield()
	return y.Reader.Read(p[:min(len(p), piece)])
}

// textInPieces reads a string as text does, but yields within a long one.
func (p *parser) textInPieces(t *Type) error {
	raw, err := p.raw(t, '"')
	if err != nil {
		return err
	}
	p.out = append(p.out, '"')
	var quoted []byte
	for rest := raw[1 : len(raw)-1]; len(rest) > 0; {
		n := wholeCharacters(rest)
		quoted = append(append(append(quoted[:0], '"'), rest[:n]...), '"')
		if p.scratch, err = jsontext.AppendUnquote(p.scratch[:0], quoted); err != nil {
			return err
		}
		if quoted, err = jsontext.AppendQuote(quoted[:0], p.scratch); err != nil {
			return err
		}
		if p.out, rest = append(p.out, quoted[1:len(quoted)-1]...), rest[n:]; len(rest) > 0 {
			p.Yield(p.ctx)
		}
	}
	p.out = append(p.out, '"')
	return nil
}

// wholeCharacters returns where to end the first piece of s, the inside of a valid JSON string.
func wholeCharacters(s []byte) (n int) {
	for n < len(s) && (n < piece || !utf8.RuneStart(s[n])) {
		switch {
		case s[n] != '\\':
			n++
		case s[n+1] != 'u':
			n += len(`\n`)
		case (s[n+2] == 'd' || s[n+2] == 'D') && s[n+3] >= '8':
			n += len(`\ud83d\ude00`)
		default:
			n += len(`\u00e9`)
		}
	}
	return n
}
