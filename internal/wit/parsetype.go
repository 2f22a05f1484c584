package wit

import (
	"strconv"

	"example.com/cordon/internal/value"
)

var (
	typeItems  = []string{"use", "type", "record", "variant", "enum", "flags", "resource"}
	primitives = wordSet("bool u8 u16 u32 u64 s8 s16 s32 s64 f32 f64 char string")
)

// typeItem reads a use or a type's definition, if one comes next.
func (p *parser) typeItem(s *scope) bool {
	switch {
	case p.accept("use"):
		p.use(s)
	case p.accept("type"):
		name := p.definedName()
		p.expect("=")
		p.define(s, name, &definition{expr: p.expr(0)})
		p.expect(";")
	case p.at("record"), p.at("variant"), p.at("enum"), p.at("flags"):
		e := &expr{pos: p.tok.pos, form: p.next().text}
		name := p.definedName()
		p.list("{", "}", func() { e.parts = append(e.parts, p.member(e.form)) })
		if len(e.parts) == 0 && (e.form == "variant" || e.form == "enum") {
			p.fail(name.pos, "%s %s needs at least one case", e.form, name)
		}
		p.define(s, name, &definition{expr: e})
	case p.accept("resource"):
		name := p.definedName()
		p.define(s, name, &definition{expr: &expr{pos: name.pos, form: "resource"}})
		if !p.accept(";") {
			p.block(p.method)
		}
	default:
		return false
	}
	return true
}

// definedName reads the name after a keyword such as record.
func (p *parser) definedName() token {
	if p.at(":") {
		p.fail(p.prev.pos, "%s is a keyword: write %%%s to use it as a name", p.prev, p.prev.text)
	}
	return p.name()
}

func (p *parser) define(s *scope, name token, d *definition) {
	if old := s.types[name.text]; old != nil {
		p.fail(name.pos, "%s is already defined at %s", name, old.pos)
	}
	d.pos = name.pos
	s.types[name.text] = d
}

func (p *parser) use(s *scope) {
	from := p.ref(p.definedName())
	p.expect(".")
	p.list("{", "}", func() {
		name := p.name()
		d := &definition{from: &from, expr: &expr{pos: name.pos, name: name.text}}
		if p.accept("as") {
			name = p.name()
		}
		p.define(s, name, d)
	})
	p.expect(";")
}

func (p *parser) method() {
	if p.attributes(); !p.accept("constructor") {
		p.name()
		p.expect(":")
		p.accept("static")
		p.accept("async")
		p.expect("func")
	}
	p.signature()
}

func (p *parser) field() part {
	name := p.name()
	p.expect(":")
	return part{name: name.text, pos: name.pos, expr: p.expr(0)}
}

func (p *parser) member(form string) part {
	if form == "record" {
		return p.field()
	}
	name := p.name()
	m := part{name: name.text, pos: name.pos}
	if form == "variant" && p.accept("(") {
		m.expr = p.expr(0)
		p.expect(")")
	}
	return m
}

func (p *parser) expr(depth int) *expr {
	e := &expr{pos: p.tok.pos}
	if depth > value.MaxDepth {
		p.fail(e.pos, "a type is nested more than %d deep", value.MaxDepth)
	}
	if p.tok.kind == tokName {
		if e.name = p.next().text; p.at("<") {
			p.fail(e.pos, `%q takes no type arguments: only "list", "option", "result" and "tuple" do among value types`, e.name)
		}
		return e
	}
	if p.tok.kind == tokKeyword {
		e.form = p.tok.text
	}
	switch e.form {
	case "tuple":
		p.next()
		p.list("<", ">", func() { p.argument(e, depth) })
	case "result", "stream", "future":
		if p.next(); p.at("<") {
			p.arguments(e, depth)
		}
	case "list", "option", "map", "own", "borrow":
		p.next()
		p.arguments(e, depth)
	default:
		if !primitives[e.form] && e.form != "error-context" {
			p.expected("a type")
		}
		p.next()
	}
	return e
}

func (p *parser) argument(e *expr, depth int) {
	e.parts = append(e.parts, part{pos: p.tok.pos, expr: p.expr(depth + 1)})
}

// arguments reads the one or two arguments of a type between angle brackets.
func (p *parser) arguments(e *expr, depth int) {
	p.expect("<")
	noOK := e.form == "result" && p.accept("_")
	if noOK {
		e.parts = append(e.parts, part{})
	} else {
		p.argument(e, depth)
	}
	switch {
	case noOK, e.form == "map", e.form == "result" && p.at(","):
		p.expect(",")
		p.argument(e, depth)
	case e.form == "list" && p.accept(","):
		if _, err := strconv.ParseUint(p.tok.text, 10, 32); err != nil {
			p.expected("the length of the list")
		}
		p.next()
		e.form = fixedList
	}
	p.expect(">")
}
