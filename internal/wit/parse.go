package wit

import (
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/text"
)

var semver = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)

type parser struct {
	lexer
	nested []*pkg
}

// parse adds a file's items to its package, and returns the packages nested in it.
func parse(file, source string, into *pkg) ([]*pkg, error) {
	p := parser{lexer: lexer{rest: source, pos: pos{file, 1}}}
	p.next()
	top := &section{pkg: into, uses: map[string]ref{}}
	for first := true; p.tok.kind != tokEnd; first = false {
		if p.accept("package") {
			p.packageDecl(into, first)
		} else {
			p.packageItem(top)
		}
	}
	return p.nested, p.err
}

func (p *parser) packageDecl(outer *pkg, first bool) {
	at := p.tok.pos
	name := p.name().text
	p.expect(":")
	name = p.packageName(name+":"+p.name().text) + p.version()
	if p.at("{") {
		inner := &section{pkg: newPkg(), uses: map[string]ref{}}
		inner.pkg.name, inner.pkg.pos = name, at
		p.nested = append(p.nested, inner.pkg)
		p.block(func() { p.packageItem(inner) })
		return
	}
	p.expect(";")
	switch {
	case !first:
		p.fail(at, "a package declaration must come first in its file")
	case outer.name != "" && outer.name != name:
		p.fail(at, "package %s differs from %s at %s: a folder holds one package, and others go in deps/", name, outer.name, outer.pos)
	}
	outer.name, outer.pos = name, at
}

// packageName reads the namespaces and name that follow the first.
func (p *parser) packageName(first string) string {
	parts := []string{first}
	for p.accept(":") {
		parts = append(parts, p.name().text)
	}
	return strings.Join(parts, ":")
}

// version reads an optional "@1.2.3".
func (p *parser) version() string {
	if !p.accept("@") {
		return ""
	}
	if p.tok.kind != tokNumber || len(p.tok.text) > maxVersion || !semver.MatchString(p.tok.text) {
		p.expected("a version such as 1.0.0")
	}
	return "@" + p.next().text
}

// ref reads the rest of an interface's or world's name.
func (p *parser) ref(first token) ref {
	if !p.at(":") {
		return ref{name: first.text, pos: first.pos}
	}
	return p.foreignRef(p.packageName(first.text), first.pos)
}

func (p *parser) foreignRef(pkg string, at pos) ref {
	p.expect("/")
	names := []string{p.name().text}
	for p.accept("/") {
		names = append(names, p.name().text)
	}
	return ref{pkg: pkg + p.version(), name: strings.Join(names, "/"), pos: at}
}

// attributes skips those such as @since. Every feature counts as enabled.
func (p *parser) attributes() {
	known := []string{"since", "unstable", "deprecated", "external-id"}
	for p.accept("@") {
		if name := p.name(); !slices.Contains(known, name.text) {
			p.fail(name.pos, "unknown attribute %s%s", name, text.Suggest(name.text, known))
		}
		p.list("(", ")", func() {
			if p.tok.kind == tokString {
				p.next()
				return
			}
			p.name()
			if p.expect("="); p.tok.kind == tokNumber {
				p.next()
			} else {
				p.name()
			}
		})
	}
}

func (p *parser) packageItem(in *section) {
	p.attributes()
	switch {
	case p.accept("interface"):
		s := p.declareScope(in)
		p.block(func() { p.interfaceItem(s) })
	case p.accept("world"):
		s := p.declareScope(in)
		s.world = true
		p.block(func() { p.worldItem(s) })
	case p.accept("use"):
		target := p.ref(p.name())
		name := target.name
		if p.accept("as") {
			name = p.name().text
		}
		if p.at(".") {
			p.fail(target.pos, "a use of types belongs inside an interface or a world")
		}
		p.expect(";")
		if old, ok := in.uses[name]; ok {
			p.fail(target.pos, "%q is already defined at %s", name, old.pos)
		}
		in.uses[name] = target
	default:
		p.expectedOneOf("interface", "world", "use", "package")
	}
}

func newScope(name token, in *section) *scope {
	return &scope{name: name.text, pos: name.pos, section: in, types: map[string]*definition{}}
}

func (p *parser) declareScope(in *section) *scope {
	s := newScope(p.name(), in)
	if old := in.pkg.scopes[s.name]; old != nil {
		p.fail(s.pos, "%q is already defined at %s", s.name, old.pos)
	}
	in.pkg.scopes[s.name] = s
	return s
}

func (p *parser) interfaceItem(s *scope) {
	if p.attributes(); p.typeItem(s) {
		return
	}
	name := p.name()
	if p.tok.kind == tokName {
		p.fail(name.pos, "expected a type or a function, found %s%s", name, text.Suggest(name.text, typeItems))
	}
	p.expect(":")
	p.function(s, name)
}

func (p *parser) worldItem(s *scope) {
	p.attributes()
	switch {
	case p.typeItem(s):
	case p.accept("import"), p.accept("export"):
		p.extern(s)
	case p.accept("include"):
		p.ref(p.name())
		if !p.accept("with") {
			p.expect(";")
			return
		}
		p.list("{", "}", func() { p.name(); p.expect("as"); p.name() })
		p.accept(";")
	default:
		p.expectedOneOf(append([]string{"import", "export", "include"}, typeItems...)...)
	}
}

// extern reads what a world imports or exports.
func (p *parser) extern(world *scope) {
	name := p.name()
	switch {
	case !p.accept(":"):
		p.expect(";")
	case p.at("func"), p.at("async"):
		p.function(world, name)
	case p.accept("interface"):
		s := newScope(name, world.section)
		p.block(func() { p.interfaceItem(s) })
	default: // ns:pkg/interface, or a label and an interface
		if pkg := p.packageName(p.name().text); p.at("/") {
			p.foreignRef(pkg, name.pos)
		}
		p.expect(";")
	}
}

func (p *parser) function(s *scope, name token) {
	f := &function{name: name.text, pos: name.pos, scope: s}
	p.accept("async")
	p.expect("func")
	f.params, f.result = p.signature()
	s.section.pkg.funcs = append(s.section.pkg.funcs, f)
}

func (p *parser) signature() (params []part, result *expr) {
	p.list("(", ")", func() { params = append(params, p.field()) })
	if p.accept("->") {
		if p.at("(") {
			p.fail(p.tok.pos, "a function has one result: return a tuple or a record")
		}
		result = p.expr(0)
	}
	p.expect(";")
	return params, result
}

func (p *parser) at(keyword string) bool { return p.tok.kind == tokKeyword && p.tok.text == keyword }

func (p *parser) accept(keyword string) bool {
	if !p.at(keyword) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(keyword string) {
	switch {
	case p.accept(keyword):
	case keyword == ";": // the next token is usually on a later line
		p.fail(p.prev.pos, `expected ";" after %s, found %s`, p.prev, p.tok)
	default:
		p.expectedOneOf(keyword)
	}
}

func (p *parser) expected(what string) { p.fail(p.tok.pos, "expected %s, found %s", what, p.tok) }

func (p *parser) expectedOneOf(keywords ...string) {
	hint := ""
	if p.tok.kind == tokName && isLetter(keywords[0][0]) {
		hint = text.Suggest(p.tok.text, keywords)
	}
	p.fail(p.tok.pos, `expected "%s", found %s%s`, strings.Join(keywords, `" or "`), p.tok, hint)
}

func (p *parser) name() token {
	switch {
	case p.tok.kind == tokKeyword && keywords[p.tok.text]:
		p.fail(p.tok.pos, "%s is a keyword: write %%%s to use it as a name", p.tok, p.tok.text)
	case p.tok.kind != tokName:
		p.expected("a name")
	}
	return p.next()
}

// block reads items between braces.
func (p *parser) block(item func()) {
	p.expect("{")
	for p.tok.kind != tokEnd && !p.at("}") {
		item()
	}
	p.expect("}")
}

// list reads items separated by commas. A trailing comma is allowed.
func (p *parser) list(open, end string, item func()) {
	p.expect(open)
	for p.err == nil && !p.accept(end) {
		if item(); !p.accept(",") && !p.at(end) {
			p.expectedOneOf(",", end)
		}
	}
}
