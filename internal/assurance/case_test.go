// Package assurance has only tests, which keep the documentation tied to the tree.
package assurance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

var (
	codeSpan = regexp.MustCompile("`([^`\n]+)`")
	// A symbol is a folder under internal, or cordon, and then Name or Type.Method.
	symbol   = regexp.MustCompile(`^([a-z][a-z0-9/]*)\.(\w+(?:\.\w+)?)$`)
	bareTest = regexp.MustCompile(`^(Test|Fuzz|Benchmark)[A-Z]`)
	evidence = regexp.MustCompile("\\.(Test|Fuzz)\\w+`|\\.txtar`|\\*\\*Missing:\\*\\* \\w")
)

// A tree has the names that each package declares, under any build tags.
type tree map[string]map[string]bool

// lacks reports whether span cites a script, test or symbol that is not there.
func (tr tree) lacks(t *testing.T, span string) bool {
	t.Helper()
	if strings.HasSuffix(span, ".txtar") {
		_, err := os.Stat(filepath.Join(root, "internal/e2e/testdata", span))
		return err != nil
	}
	m := symbol.FindStringSubmatch(span)
	if m == nil {
		return bareTest.MatchString(span) // with no package, it cannot be looked up
	}
	dir := filepath.Join(root, "internal", m[1])
	if m[1] == "cordon" {
		dir = root
	}
	if tr[dir] == nil {
		tr[dir] = declared(t, dir)
	}
	return !tr[dir][m[2]]
}

func declared(t *testing.T, dir string) map[string]bool {
	t.Helper()
	names := map[string]bool{}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go")) // the pattern is well formed
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		// A test's helper must not pass for the code that keeps a claim.
		inTest := strings.HasSuffix(path, "_test.go")
		add := func(name string) { names[name] = names[name] || inTest == bareTest.MatchString(name) }
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				add(receiver(n) + n.Name.Name)
			case *ast.TypeSpec:
				add(n.Name.Name)
			case *ast.ValueSpec:
				for _, name := range n.Names {
					add(name.Name)
				}
			default:
				return true
			}
			return false
		})
	}
	return names
}

// receiver returns "Type." for a method.
func receiver(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for n := range ast.Preorder(f.Recv.List[0].Type) {
			if name, ok := n.(*ast.Ident); ok {
				return name.Name + "."
			}
		}
	}
	return ""
}

func TestAllThatIsCitedExists(t *testing.T) {
	tr := tree{}
	for i, line := range strings.Split(read(t, root+"/docs/security/assurance.md"), "\n") {
		for _, span := range codeSpan.FindAllStringSubmatch(line, -1) {
			if tr.lacks(t, span[1]) {
				t.Errorf("docs/security/assurance.md:%d: there is no %s; cite what now keeps or shows the claim, as PACKAGE.NAME", i+1, span[1])
			}
		}
	}
}

func TestWhatIsGoneIsNoticed(t *testing.T) {
	tr := tree{}
	for span, gone := range map[string]bool{
		"flow.Analyze": false, "flow.Function.pad": false, "flow.MaxReport": false, "assurance.TestWhatIsGoneIsNoticed": false, "timing.txtar": false,
		"flow.Gone": true, "flow.pad": true, "flow.Step.pad": true, "gone.Analyze": true, "flow.TestGone": true, "gone.txtar": true,
		"TestWhatIsGoneIsNoticed": true, "assurance.declared": true,
	} {
		if tr.lacks(t, span) != gone {
			t.Errorf("%s: want gone to be %t", span, gone)
		}
	}
}

func TestEachClaimHasEvidenceOrSaysWhatIsMissing(t *testing.T) {
	page := read(t, root+"/docs/security/assurance.md")
	for _, name := range []string{"Binding", "Identity", "Shape", "Exposure", "Endorsement", "Seal", "Release", "Teardown",
		"Strict decoding", "Resource limits", "Egress", "The executor", "The contract page"} {
		_, section, _ := strings.Cut(page, "\n## "+name+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		_, table, found := strings.Cut(section, "| Claim | Code | Tests |\n|---|---|---|\n")
		if !found {
			t.Errorf("there is no section %q with a table of claims", name)
		}
		table, _, _ = strings.Cut(table, "\n\n")
		for row := range strings.Lines(table) {
			if cells := strings.Split(row, "|"); len(cells) != 5 || !evidence.MatchString(cells[3]) {
				t.Errorf("%s: this claim names no test, and does not say what is missing: %s", name, row)
			}
		}
	}
}
