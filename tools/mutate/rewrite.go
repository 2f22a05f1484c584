package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A mutant is one change to a package. Its name does not depend on its line.
type mutant struct {
	name string
	line int
}

// A mutated package holds all of its mutants at once, each behind a switch, so
// that it is compiled only once. A mutant's id is its index.
type mutated struct {
	name    string
	files   map[string][]byte // by path
	mutants []mutant
}

//go:embed switches.go.txt
var switches string

func rewrite(ctx context.Context, dir string) (*mutated, error) {
	const need = packages.NeedName | packages.NeedFiles | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo
	loaded, err := packages.Load(&packages.Config{Context: ctx, Dir: dir, Mode: need}, ".")
	if err != nil {
		return nil, err
	}
	pkg := loaded[0]
	if len(pkg.Errors) > 0 {
		return nil, pkg.Errors[0]
	}
	out := &mutated{name: pkg.Name, files: map[string][]byte{}}
	for _, file := range pkg.Syntax {
		r := &rewriter{out: out, info: pkg.TypesInfo, file: pkg.Fset.File(file.Pos()), seen: map[string]int{}}
		if r.source, err = os.ReadFile(r.file.Name()); err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			r.function = "var"
			if f, ok := decl.(*ast.FuncDecl); ok {
				r.function = f.Name.Name
			}
			r.walk(decl, file)
		}
		out.files[r.file.Name()] = r.edited()
	}
	out.files[filepath.Join(pkg.Dir, "mutant_switches.go")] = fmt.Appendf(nil, switches, pkg.Name, len(out.mutants))
	return out, nil
}

// A rewriter puts switches into the text of one file.
type rewriter struct {
	out      *mutated
	info     *types.Info
	file     *token.File
	source   []byte
	function string
	seen     map[string]int
	edits    []edit
}

// An edit replaces the source from one position up to another.
type edit struct {
	from, to token.Pos
	text     string
}

// walk switches each operand of a condition, case of a switch, boundary of a
// comparison and call that stands as a statement.
func (r *rewriter) walk(n, parent ast.Node) {
	closing := ""
	open := func(text, end string) {
		r.edits, closing = append(r.edits, edit{n.Pos(), n.Pos(), text}), end+closing
	}
	if e, ok := n.(ast.Expr); ok && r.isOperand(e, parent) {
		open(fmt.Sprintf("mutantBool(%d, %d, ", r.add(e, "false"), r.add(e, "true")), ")")
	}
	switch n := n.(type) {
	case *ast.BinaryExpr:
		if other, ok := boundaries[n.Op]; ok && r.info.Types[n].Value == nil {
			open(fmt.Sprintf("mutantCompare(%d, %q, ", r.add(n, other.String()), n.Op), ")")
			r.edits = append(r.edits, edit{n.OpPos, n.OpPos + token.Pos(len(n.Op.String())), ","})
		}
	case *ast.ExprStmt:
		if isRemovable(n, parent) {
			open(fmt.Sprintf("if !mutantIs(%d) { ", r.add(n, "removed")), " }")
		}
	case *ast.SwitchStmt:
		r.cases(n)
	}
	ast.Inspect(n, func(child ast.Node) bool {
		if child != nil && child != n {
			r.walk(child, n)
		}
		return child == n
	})
	if closing != "" {
		r.edits = append(r.edits, edit{n.End(), n.End(), closing})
	}
}

var boundaries = map[token.Token]token.Token{token.LSS: token.LEQ, token.LEQ: token.LSS, token.GTR: token.GEQ, token.GEQ: token.GTR}

// isOperand reports whether e reads a bool that is not made of others.
func (r *rewriter) isOperand(e ast.Expr, parent ast.Node) bool {
	t := r.info.Types[e]
	if !t.IsValue() || t.Value != nil || types.Default(t.Type) != types.Typ[types.Bool] {
		return false
	}
	switch p := parent.(type) {
	case *ast.ExprStmt, *ast.GoStmt, *ast.DeferStmt, *ast.SelectorExpr:
		return false
	case *ast.AssignStmt:
		if slices.Contains(p.Lhs, e) {
			return false
		}
	case *ast.UnaryExpr:
		if p.Op == token.AND {
			return false
		}
	}
	switch e := e.(type) {
	case *ast.ParenExpr:
		return false
	case *ast.UnaryExpr:
		return e.Op != token.NOT
	case *ast.BinaryExpr:
		return e.Op != token.LAND && e.Op != token.LOR
	}
	return true
}

// isRemovable leaves out calls that only tidy up or lock, and those that Go needs.
func isRemovable(s *ast.ExprStmt, parent ast.Node) bool {
	call, ok := s.X.(*ast.CallExpr)
	if !ok {
		return false
	}
	name := types.ExprString(call.Fun)
	if slices.Contains([]string{"panic", "Close", "Lock", "Unlock"}, name[strings.LastIndex(name, ".")+1:]) {
		return false
	}
	switch parent.(type) {
	case *ast.BlockStmt, *ast.CaseClause, *ast.CommClause:
		return true
	}
	return false
}

// cases turns a switch on a value into one on conditions, each of which can be made false.
func (r *rewriter) cases(s *ast.SwitchStmt) {
	if s.Tag == nil {
		return
	}
	start := s.Switch + token.Pos(len("switch"))
	if s.Init == nil {
		r.edits = append(r.edits, edit{start, start, " mutantTag :="})
	} else { // the statement has room for only one declaration
		r.edits = append(r.edits, edit{s.Pos(), start, "{"}, edit{s.Tag.Pos(), s.Tag.Pos(), "switch mutantTag := "}, edit{s.End(), s.End(), "}"})
	}
	r.edits = append(r.edits, edit{s.Body.Pos(), s.Body.Pos(), "; "})
	for _, clause := range s.Body.List {
		for _, e := range clause.(*ast.CaseClause).List {
			r.edits = append(r.edits, edit{e.Pos(), e.Pos(), "mutantTag == "},
				edit{e.End(), e.End(), fmt.Sprintf(" && !mutantIs(%d)", r.add(e, "no case"))})
		}
	}
}

// add records the mutant that makes change to n, and returns its id.
func (r *rewriter) add(n ast.Node, change string) int {
	code := strings.Join(strings.Fields(string(r.source[r.file.Offset(n.Pos()):r.file.Offset(n.End())])), " ")
	name := fmt.Sprintf("%s %s: %.80s => %s", filepath.Base(r.file.Name()), r.function, code, change)
	if r.seen[name]++; r.seen[name] > 1 {
		name += fmt.Sprint(" #", r.seen[name])
	}
	r.out.mutants = append(r.out.mutants, mutant{name, r.file.Line(n.Pos())})
	return len(r.out.mutants) - 1
}

// edited applies the edits. Those at one position keep their order, so they nest.
func (r *rewriter) edited() []byte {
	slices.SortStableFunc(r.edits, func(a, b edit) int { return int(a.from - b.from) })
	var b bytes.Buffer
	done := 0
	for _, e := range r.edits {
		b.Write(r.source[done:r.file.Offset(e.from)])
		b.WriteString(e.text)
		done = r.file.Offset(e.to)
	}
	b.Write(r.source[done:])
	return b.Bytes()
}
