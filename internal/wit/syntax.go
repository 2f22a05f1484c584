package wit

// The parser keeps only what resolving a function can need.

// A pkg is a WIT package, which may span the files of a folder.
type pkg struct {
	name   string // "ns:name" or "ns:name@1.0.0"; empty if no file declares one
	pos    pos
	scopes map[string]*scope // its interfaces and worlds
	funcs  []*function
}

func newPkg() *pkg { return &pkg{scopes: map[string]*scope{}} }

// A section is the part of a package in one file: the reach of a top-level use.
type section struct {
	pkg  *pkg
	uses map[string]ref
}

// A scope is an interface or a world.
type scope struct {
	name    string
	pos     pos
	world   bool
	section *section
	types   map[string]*definition
}

// A ref names an interface, in the same package if pkg is empty.
type ref struct {
	pkg, name string
	pos       pos
}

// A definition gives a name to a type. One made by use has from set, and its
// expr is the name in that interface.
type definition struct {
	pos  pos
	expr *expr
	from *ref
}

// An expr is a type as written.
type expr struct {
	pos pos
	// form is the keyword that starts the type, fixedList, or empty for a name.
	form  string
	name  string
	parts []part
}

const fixedList = "fixed-length list"

// A part is a field, case, flag, parameter or, with no name, a type argument.
type part struct {
	name string
	pos  pos
	expr *expr // nil if it has no type
}

type function struct {
	name   string
	pos    pos
	scope  *scope
	params []part
	result *expr
}
