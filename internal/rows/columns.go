package rows

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// An input is a parameter, or a part of one, that a column can give.
type input struct {
	name, path string
	typ        *value.Type
	parts      []*input // of a record or tuple, or of an option of one
	leaf       bool
	tuple      bool
	column     int // or -1
}

// inputs finds inputs by the ways a header may spell them.
type inputs struct {
	root *input
	all  []*input
	// by has an index for each spelling, best first: the exact path, the folded
	// path, the folded last name, and the folded path without its dots.
	by [4]map[string][]*input
}

func newInputs(params *value.Type) *inputs {
	ins := &inputs{by: [4]map[string][]*input{{}, {}, {}, {}}}
	ins.root = ins.add("", "", "", params)
	return ins
}

// add indexes an input and its parts. atom is its path with each ".some" spelled out.
func (ins *inputs) add(name, path, atom string, t *value.Type) *input {
	in := &input{name: name, path: path, typ: t, column: -1}
	if t.Kind == value.Option {
		t, atom = t.Elem, atom+".some"
	}
	if name != "" {
		ins.all = append(ins.all, in)
		for _, spelling := range []string{path, atom} {
			for i, key := range [4]string{spelling, fold(spelling), fold(name), undot(fold(spelling))} {
				position := i == 2 && name[0] <= '9' // a tuple's "0" names nothing alone
				if known := ins.by[i][key]; !position && (len(known) == 0 || known[len(known)-1] != in) {
					ins.by[i][key] = append(known, in)
				}
			}
		}
		path, atom = path+".", atom+"."
	}
	in.tuple = t.Kind == value.Tuple
	if in.leaf = !in.tuple && t.Kind != value.Record; !in.leaf {
		for _, f := range t.Fields {
			in.parts = append(in.parts, ins.add(f.Name, path+f.Name, atom+f.Name, f.Type))
		}
	}
	return in
}

// fold drops letter case and whatever separates words.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '\ufeff' || r == '\u200b' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func undot(path string) string { return strings.ReplaceAll(path, ".", "") }

// find returns the inputs that a header's cell can mean.
func (ins *inputs) find(cell string) []*input {
	folded := fold(cell)
	for i, key := range [4]string{cell, folded, folded, folded} {
		if found := ins.by[i][key]; found != nil {
			return found
		}
	}
	return nil
}

// score counts the cells that name an input, and reports whether they would do as a header.
func (ins *inputs) score(cells []string) (matches int, whole bool) {
	named := map[*input]bool{}
	for _, cell := range cells {
		found := ins.find(cell)
		if len(found) == 0 {
			continue
		}
		if matches++; !named[found[0]] {
			for _, in := range found {
				named[in] = true
			}
		}
	}
	// A title such as "Order" names a whole record, but so may a column of JSON.
	whole = matches > 0 && len(ins.root.missing(func(in *input) bool { return named[in] && in.leaf })) == 0
	return matches, whole
}

// missing lists the paths that need a column and have none.
func (in *input) missing(given func(*input) bool) (paths []string) {
	if given(in) || in.typ.Kind == value.Option && !in.has(given) {
		return nil
	}
	if in.leaf {
		return []string{in.path}
	}
	for _, part := range in.parts {
		paths = append(paths, part.missing(given)...)
	}
	return paths
}

// has reports whether any part of in, at any depth, passes the test.
func (in *input) has(test func(*input) bool) bool {
	return slices.ContainsFunc(in.parts, func(part *input) bool { return test(part) || part.has(test) })
}

func (in *input) bound() bool { return in.column >= 0 }

// empty reports whether a row has nothing for any part of in.
func (in *input) empty(cells []string) bool {
	return !in.has(func(part *input) bool { return part.bound() && strings.TrimSpace(cells[part.column]) != "" })
}

// bind gives each input its column. A kept column need name none.
func (ins *inputs) bind(cells []string, kept []int, notice func(string)) error {
	var unknown []int
	for len(cells) > 0 && blank(cells[len(cells)-1:]) {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		switch found := ins.find(cell); {
		case len(found) > 1:
			return fmt.Errorf("the column %.70q could be %s or %s: name it by its whole path", cell, found[0].path, found[1].path)
		case len(found) == 1 && found[0].bound():
			return fmt.Errorf("columns %d (%.70q) and %d (%.70q) both give %s: remove or rename one", found[0].column+1, cells[found[0].column], i+1, cell, found[0].path)
		case len(found) == 1:
			found[0].column = i
		case !slices.Contains(kept, i):
			unknown = append(unknown, i)
		}
	}
	var free []string
	for _, in := range ins.all {
		if in.bound() && in.has((*input).bound) { // such as an "Order" number beside order.name
			notice(fmt.Sprintf("ignoring the column %.70q, since other columns give the parts of %s", cells[in.column], in.path))
			in.column = -1
		}
		if in.leaf && !in.bound() {
			free = append(free, in.name, in.path)
		}
	}
	const most = 20
	var ignored []string
	for _, i := range unknown[:min(len(unknown), most)] {
		if cell := strings.TrimSpace(cells[i]); cell == "" {
			ignored = append(ignored, fmt.Sprintf("the unnamed column %d", i+1))
		} else {
			ignored = append(ignored, fmt.Sprintf("%.70q%s", cell, text.Suggest(cell, free)))
		}
	}
	if len(unknown) > most {
		ignored = append(ignored, fmt.Sprintf("%d more", len(unknown)-most))
	}
	missing := ins.root.missing((*input).bound)
	switch {
	case len(missing) > 0 && len(ignored) > 0:
		return fmt.Errorf("the header has no column for %.400s: add or rename one; these name no input: %s", text.List(missing), text.List(ignored))
	case len(missing) > 0:
		return fmt.Errorf("the header has no column for %.400s: add one", text.List(missing))
	case !ins.root.has((*input).bound):
		return fmt.Errorf("no column names an input: the header has %s, and the function takes (%.400s)", text.List(ignored), strings.Join(ins.root.typ.Names(), ", "))
	case len(ignored) > 0:
		notice("ignoring columns that name no input: " + text.List(ignored))
	}
	return nil
}
