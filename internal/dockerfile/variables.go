package dockerfile

import (
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// Limits on variables, which could otherwise double with each line.
const (
	maxVariables = 1000    // that a Dockerfile sets
	maxExpanded  = 1 << 20 // bytes, over a whole Dockerfile
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// variables are those in force at one line.
type variables struct {
	lexer    *shell.Lex
	given    map[string]string // by --build-arg
	declared map[string]bool
	global   map[string]string // the ARGs before FROM
	args     map[string]string
	env      []string // the image's
	set      int
	expanded int
}

func newVariables(escape rune, given map[string]string) *variables {
	v := &variables{lexer: shell.NewLex(escape), given: given, declared: map[string]bool{}, args: map[string]string{}}
	for _, side := range []string{"BUILD", "TARGET"} {
		v.args[side+"OS"], v.args[side+"ARCH"], v.args[side+"PLATFORM"] = "linux", runtime.GOARCH, "linux/"+runtime.GOARCH
	}
	return v
}

// begin passes FROM, after which the ARGs before it count only if they are declared again.
func (v *variables) begin(env []string) { v.global, v.args, v.env = v.args, map[string]string{}, env }

func (v *variables) inImage(name string) (string, bool) {
	for _, pair := range slices.Backward(v.env) {
		if n, value, _ := strings.Cut(pair, "="); n == name {
			return value, true
		}
	}
	return "", false
}

// Get is for the lexer. An ENV wins over an ARG.
func (v *variables) Get(name string) (string, bool) {
	value, ok := v.inImage(name)
	if !ok {
		value, ok = v.args[name]
	}
	if !ok && name == "PATH" {
		value, ok = defaultPath, true
	}
	if v.expanded += len(value); v.expanded > maxExpanded {
		return "", ok
	}
	return value, ok
}

// Keys is in the lexer's interface, which does not call it.
func (*variables) Keys() []string { return nil }

// replacesAll finds the one expansion whose result can be far larger than its parts.
var replacesAll = regexp.MustCompile(`\$\{([\pL\pN_]+|.)//`)

// expand returns each word without its quotes, and with its variables replaced.
func (v *variables) expand(words ...string) ([]string, error) {
	out := make([]string, len(words))
	for i, word := range words {
		if replacesAll.MatchString(word) {
			return nil, fault.Invalid("${NAME//PATTERN/TEXT} is not supported")
		}
		var err error
		if out[i], _, err = v.lexer.ProcessWord(word, v); v.expanded > maxExpanded {
			return nil, fault.Invalid("the Dockerfile's variables expand to more than the limit of %s", text.Size(maxExpanded))
		} else if err != nil {
			return nil, fault.Invalid("%.300s", err.Error())
		}
	}
	return out, nil
}

func (v *variables) admit(name string) error {
	if name == "" || strings.Contains(name, "=") {
		return fault.Invalid("%.100q cannot be a variable's name", name)
	}
	if v.set++; v.set > maxVariables {
		return fault.Invalid("the Dockerfile sets more than the limit of %d variables", maxVariables)
	}
	return nil
}

// declare does an ARG.
func (v *variables) declare(words []string) error {
	for _, word := range words {
		name, fallback, hasDefault := strings.Cut(word, "=")
		if err := v.admit(name); err != nil {
			return err
		}
		v.declared[name] = true
		if value, ok := v.given[name]; ok {
			v.args[name] = value
		} else if hasDefault {
			expanded, err := v.expand(fallback)
			if err != nil {
				return err
			}
			v.args[name] = expanded[0]
		} else if value, ok := v.global[name]; ok {
			v.args[name] = value
		}
	}
	return nil
}

// assign does an ENV, all of whose values see the variables as they were before it.
func (v *variables) assign(words []string) error {
	words, err := v.expand(words...)
	if err != nil {
		return err
	}
	v.env = slices.Clone(v.env) // earlier steps keep theirs
	for one := range slices.Chunk(words, 3) {
		if err := v.admit(one[0]); err != nil {
			return err
		}
		v.env = slices.DeleteFunc(v.env, func(pair string) bool { return strings.HasPrefix(pair, one[0]+"=") })
		v.env = append(v.env, one[0]+"="+one[1])
	}
	return nil
}

// forRun returns the ARGs that a RUN gets beside the image's variables.
func (v *variables) forRun() map[string]string {
	args := maps.Clone(v.args)
	for _, pair := range v.env {
		name, _, _ := strings.Cut(pair, "=")
		delete(args, name)
	}
	return args
}
