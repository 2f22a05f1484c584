package value

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/text"
)

// MaxSize is the most bytes of JSON that one value may take, as given and as
// written out in canonical form.
const MaxSize = 256 << 20

// A Value is the canonical JSON of a value of some type: no white space, every
// record field present and in order, and one spelling for each leaf. Equal
// values have equal bytes, so the way an input was typed cannot reach a task.
// Values share memory: never write to one.
type Value []byte

// Null is an option's none, and stands in for the result of a task that has none.
var Null = Value("null")

// Parse checks JSON against t and returns its canonical form. An error names
// the JSON path. A nil t accepts only null, or nothing.
func Parse(t *Type, data []byte) (Value, error) {
	return Parser{}.Parse(context.Background(), t, data)
}

// A Parser is Parse with options.
type Parser struct {
	// Bulk, if set, replaces the string that names each file and dir. at is its JSON path.
	Bulk func(kind Kind, at, name string) (string, error)
	// Yield, if set, is called every few tens of kilobytes, and may hold the parser up.
	Yield func(context.Context)
	// LooseKeys lets a key such as "PostCode" stand for the one name that it matches but for case and hyphens.
	LooseKeys bool
}

// Parse is the package's Parse. It gives up promptly when ctx ends, so that
// checking a large result counts against a step's time limit.
func (o Parser) Parse(ctx context.Context, t *Type, data []byte) (Value, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	if len(bytes.TrimSpace(data)) == 0 {
		if t == nil {
			return Null, nil
		}
		return nil, fmt.Errorf("want JSON for %s, got nothing", describe(t))
	}
	var in io.Reader = bytes.NewBuffer(data) // which the decoder reads in place
	if o.Yield != nil && len(data) > piece {
		in = yielding{in, func() { o.Yield(ctx) }}
	}
	p := parser{Parser: o, ctx: ctx, out: make([]byte, 0, len(data)),
		// Repeated keys are caught by record, which knows their path.
		dec: jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true))}
	err := p.value(t)
	if err == nil {
		if _, end := p.dec.ReadToken(); !errors.Is(end, io.EOF) {
			err = errors.New("more follows the end of the JSON value")
		}
	}
	if err != nil {
		return nil, p.locate(data, err)
	}
	return p.out, nil
}

var errTooLarge = fmt.Errorf("the value is larger than the limit of %s; pass bulk data as a file", text.Size(MaxSize))

type parser struct {
	Parser
	ctx     context.Context
	dec     *jsontext.Decoder
	out     []byte
	path    []step // where the parser is; left in place by an error
	spans   []span // a stack, for the fields of the open records
	scratch []byte
	indexes map[*Type]map[string]int
	loose   map[*Type]map[string]int
	checkAt int // the length of out at which to look at ctx and the size again
}

type step struct {
	name  string
	index int
}

type span struct{ from, to int }

func (p *parser) at() string {
	var b strings.Builder
	for _, s := range p.path {
		if s.name != "" {
			b.WriteString("." + s.name)
		} else {
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func (p *parser) locate(data []byte, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		before := data[:min(syntax.ByteOffset, int64(len(data)))]
		err = fmt.Errorf("not valid JSON on line %d: %w", 1+bytes.Count(before, []byte("\n")), syntax.Err)
	}
	if at := p.at(); at != "" {
		return fmt.Errorf("%s: %w", at, err)
	}
	return err
}

func (p *parser) within(s step, t *Type) error {
	p.path = append(p.path, s)
	if err := p.value(t); err != nil {
		return err
	}
	p.path = p.path[:len(p.path)-1]
	return nil
}

func (p *parser) value(t *Type) error {
	var err error
	switch {
	case t == nil || t.Kind == Option && p.dec.PeekKind() == 'n':
		err = p.expect(t, 'n')
		p.out = append(p.out, Null...)
	case t.Kind == Option && t.Elem.Kind == Option:
		err = p.variant(&Type{Kind: Variant, Fields: []Field{{"some", t.Elem}}})
	case t.Kind == Option:
		err = p.value(t.Elem)
	case t.Kind == Record:
		err = p.record(t)
	case t.Kind == Variant || t.Kind == Result || t.Kind == Enum:
		err = p.variant(t)
	case t.Kind == Flags:
		err = p.flags(t)
	case t.Kind == List && t.Elem.Kind == U8:
		err = p.bytes(t)
	case t.Kind == List || t.Kind == Tuple:
		err = p.array(t)
	default:
		err = p.leaf(t)
	}
	if err != nil || len(p.out) < p.checkAt {
		return err
	}
	if len(p.out) > MaxSize {
		return errTooLarge
	}
	p.checkAt = min(len(p.out)+piece, MaxSize)
	if p.Yield != nil {
		p.Yield(p.ctx)
	}
	return p.ctx.Err()
}

// expect reads one token, which must be of this kind.
func (p *parser) expect(t *Type, kind jsontext.Kind) error {
	if p.dec.PeekKind() != kind {
		return p.mismatch(t)
	}
	_, err := p.dec.ReadToken()
	return err
}

// mismatch reports that the next token cannot start a t.
func (p *parser) mismatch(t *Type) error {
	token, err := p.dec.ReadToken()
	if err != nil {
		return err
	}
	got := fmt.Sprintf("%.40s", token.String())
	switch token.Kind() {
	case '{':
		got = "an object"
	case '[':
		got = "an array"
	case '"':
		got = fmt.Sprintf("the string %q", got)
	}
	return fmt.Errorf("want %s, got %s", describe(t), got)
}

func describe(t *Type) string {
	if t == nil {
		return "no value"
	}
	switch t.Kind {
	case Record:
		return "an object"
	case List, Tuple, Flags:
		return "an array"
	case Variant, Result:
		return fmt.Sprintf(`one of the cases %.200s, as {"case": payload} or "case"`, strings.Join(t.Names(), ", "))
	case Enum:
		return fmt.Sprintf("one of %.200s", strings.Join(t.Names(), ", "))
	case File, Dir:
		return "the path of a " + string(t.Kind)
	case Option:
		return describe(t.Elem) + " or null"
	default:
		return "a " + string(t.Kind)
	}
}

// more reports whether the open array or object has another member. If not,
// the caller's close reads its end, or the syntax error in its place.
func (p *parser) more() bool {
	kind := p.dec.PeekKind()
	return kind != ']' && kind != '}' && kind != 0
}

func (p *parser) close() error {
	_, err := p.dec.ReadToken()
	return err
}

// member reads a string that names one of t's fields, and returns its index.
func (p *parser) member(t *Type, noun string) (int, error) {
	name, err := p.string(t)
	if err != nil {
		return 0, err
	}
	if i := p.index(t, name); i >= 0 {
		return i, nil
	}
	if p.LooseKeys && t.Kind != Enum && t.Kind != Flags {
		if i, ok := p.looseIndex(t)[fold(string(name))]; ok && i >= 0 {
			return i, nil
		} else if ok {
			return 0, fmt.Errorf("the %s %.70q matches more than one name: spell it as in the WIT", noun, name)
		}
	}
	hint := text.Suggest(string(name), t.Names())
	if hint == "" && len(t.Fields) > 0 {
		hint = fmt.Sprintf(" (there are: %.200s)", strings.Join(t.Names(), ", "))
	}
	return 0, fmt.Errorf("unknown %s %.70q%s", noun, name, hint)
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }

// looseIndex maps t's folded names to their indexes, or to -1 where several fold alike.
func (p *parser) looseIndex(t *Type) map[string]int {
	if p.loose == nil {
		p.loose = map[*Type]map[string]int{}
	}
	if p.loose[t] == nil {
		p.loose[t] = map[string]int{}
		for i, f := range t.Fields {
			if _, taken := p.loose[t][fold(f.Name)]; taken {
				i = -1
			}
			p.loose[t][fold(f.Name)] = i
		}
	}
	return p.loose[t]
}

// index is t.Index, in constant time however wide t is.
func (p *parser) index(t *Type, name []byte) int {
	if len(t.Fields) <= 16 {
		return slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == string(name) })
	}
	if p.indexes == nil {
		p.indexes = map[*Type]map[string]int{}
	}
	if p.indexes[t] == nil {
		p.indexes[t] = t.Indexes()
	}
	if i, ok := p.indexes[t][string(name)]; ok {
		return i
	}
	return -1
}
