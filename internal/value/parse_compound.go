package value

import (
	"fmt"
	"slices"
)

func (p *parser) record(t *Type) error {
	if err := p.expect(t, '{'); err != nil {
		return err
	}
	start, base := len(p.out), len(p.spans)
	p.out = append(p.out, '{')
	p.spans = append(p.spans, make([]span, len(t.Fields))...)
	count, inOrder := 0, true
	for ; p.more(); count++ {
		i, err := p.member(t, "key")
		if err != nil {
			return err
		}
		f := t.Fields[i]
		if p.spans[base+i].to != 0 {
			return fmt.Errorf("the key %q is repeated", f.Name)
		}
		p.out = appendKey(p.out, count, f.Name)
		from := len(p.out)
		if err := p.within(step{name: f.Name}, f.Type); err != nil {
			return err
		}
		p.spans[base+i] = span{from - start, len(p.out) - start}
		inOrder = inOrder && i == count
	}
	if err := p.close(); err != nil {
		return err
	}
	if !inOrder || count < len(t.Fields) {
		if err := p.reorder(t, start, p.spans[base:]); err != nil {
			return err
		}
	}
	p.spans = p.spans[:base]
	p.out = append(p.out, '}')
	return nil
}

// reorder writes the record at out[start:] again, in order and complete.
func (p *parser) reorder(t *Type, start int, spans []span) error {
	p.scratch = append(p.scratch[:0], p.out[start:]...)
	p.out = p.out[:start+1]
	for i, f := range t.Fields {
		p.out = appendKey(p.out, i, f.Name)
		switch s := spans[i]; {
		case s.to != 0:
			p.out = append(p.out, p.scratch[s.from:s.to]...)
		case f.Type.Kind == Option:
			p.out = append(p.out, Null...)
		default:
			return fmt.Errorf("the key %q is missing: want %s", f.Name, describe(f.Type))
		}
	}
	return nil
}

func (p *parser) array(t *Type) error {
	if err := p.expect(t, '['); err != nil {
		return err
	}
	p.out = append(p.out, '[')
	count := 0
	for ; p.more(); count++ {
		elem := t.Elem
		if t.Kind == Tuple {
			if count == len(t.Fields) {
				return fmt.Errorf("want an array of %d, got more", len(t.Fields))
			}
			elem = t.Fields[count].Type
		}
		p.out = appendComma(p.out, count)
		if err := p.within(step{index: count}, elem); err != nil {
			return err
		}
	}
	if err := p.close(); err != nil {
		return err
	}
	if count < len(t.Fields) {
		return fmt.Errorf("want an array of %d, got %d", len(t.Fields), count)
	}
	p.out = append(p.out, ']')
	return nil
}

func (p *parser) variant(t *Type) error {
	object := t.Kind != Enum && p.dec.PeekKind() == '{'
	if object {
		if err := p.expect(t, '{'); err != nil {
			return err
		}
	}
	i, err := p.member(t, "case")
	if err != nil {
		return err
	}
	f := t.Fields[i]
	if object != (f.Type != nil) {
		if object {
			return fmt.Errorf("the case %q has no payload: write it as the string %[1]q", f.Name)
		}
		return fmt.Errorf("the case %q has a payload: write it as {%[1]q: ...}", f.Name)
	}
	if !object {
		p.out = appendName(p.out, f.Name)
		return nil
	}
	p.out = appendKey(append(p.out, '{'), 0, f.Name)
	if err := p.within(step{name: f.Name}, f.Type); err != nil {
		return err
	}
	if p.more() {
		return fmt.Errorf("want one case, got more after %q", f.Name)
	}
	p.out = append(p.out, '}')
	return p.close()
}

func (p *parser) flags(t *Type) error {
	if err := p.expect(t, '['); err != nil {
		return err
	}
	var set []int
	for p.more() && len(set) <= len(t.Fields) {
		i, err := p.member(t, "flag")
		if err != nil {
			return err
		}
		set = append(set, i)
	}
	slices.Sort(set)
	p.out = append(p.out, '[')
	for n, i := range set {
		if n > 0 && set[n-1] == i {
			return fmt.Errorf("the flag %q is repeated", t.Fields[i].Name)
		}
		p.out = appendName(appendComma(p.out, n), t.Fields[i].Name)
	}
	p.out = append(p.out, ']')
	return p.close()
}
