package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"example.com/cordon/internal/fault"
)

// Limits on a Dockerfile.
const (
	maxFile         = 1 << 20
	maxInstructions = 1000
	maxProblems     = 20 // that are reported at once
)

// A shape is what an instruction takes.
type shape struct {
	words int // at least
	usage string
	flags []string
}

var supported = map[string]shape{
	"FROM":       {1, "IMAGE [AS NAME]", nil},
	"RUN":        {1, "COMMAND", nil},
	"COPY":       {2, "SOURCE... DESTINATION", []string{"--chown", "--chmod"}},
	"ENV":        {1, "NAME=VALUE...", nil},
	"ARG":        {1, "NAME[=DEFAULT]...", nil},
	"WORKDIR":    {1, "PATH", nil},
	"USER":       {1, "USER[:GROUP]", nil},
	"ENTRYPOINT": {0, "COMMAND", nil},
	"CMD":        {0, "COMMAND", nil},
}

// An instruction is one of a Dockerfile's, before its variables are expanded.
type instruction struct {
	where string // FILE:LINE
	text  string
	name  string
	words []string // for ENV, a name, a value and a separator for each variable
	flags map[string]string
	exec  bool // whether the words were a JSON array
}

// blame puts the instruction's place before err.
func (in instruction) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", in.where, in.name, err)
}

// command returns the arguments of a RUN, ENTRYPOINT or CMD.
func (in instruction) command() []string {
	if in.exec {
		return in.words
	}
	return []string{"/bin/sh", "-c", in.words[0]}
}

var ordinarySyntax = regexp.MustCompile(`^(docker\.io/)?docker/dockerfile([:@]|$)`)

// parse returns a Dockerfile's instructions and its escape character, or names all that is not supported.
func parse(file string, data []byte) (all []instruction, escape rune, err error) {
	parsed, err := parser.Parse(bytes.NewReader(data))
	if placed, ok := errors.AsType[*parser.LocationError](err); ok {
		file = fmt.Sprint(file, ":", max(1, placed.Locations[0][0].Start.Line))
	}
	if err != nil {
		return nil, 0, fault.Invalid("%s: %.300s", file, err.Error())
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, 0, fault.Invalid("%s: it has more than the limit of %d instructions", file, maxInstructions)
	}
	var problems []error
	if syntax, _, at, ok := parser.DetectSyntax(data); ok && !ordinarySyntax.MatchString(syntax) {
		problems = append(problems, fault.Invalid("%s:%d: the syntax %.100q is not supported", file, at[0].Start.Line, syntax))
	}
	begun := false
	for _, node := range parsed.AST.Children {
		in, flaws := read(node)
		in.where = fmt.Sprint(file, ":", node.StartLine)
		if in.name == "FROM" && begun {
			flaws = append(flaws, "a second FROM is not supported: build each stage as an image of its own")
		} else if !begun && in.name != "FROM" && in.name != "ARG" && flaws == nil {
			flaws = append(flaws, in.name+" comes before FROM, as only ARG may")
		}
		for _, flaw := range flaws {
			problems = append(problems, fault.Invalid("%s: %s", in.where, flaw))
		}
		all, begun = append(all, in), begun || in.name == "FROM"
	}
	if !begun && problems == nil {
		return nil, 0, fault.Invalid("%s: it has no FROM", file)
	}
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fault.Invalid("and %d more", more))
	}
	return all, parsed.EscapeToken, errors.Join(problems...)
}

func read(node *parser.Node) (in instruction, flaws []string) {
	in = instruction{text: node.Original, name: strings.ToUpper(node.Value), flags: map[string]string{}, exec: node.Attributes["json"]}
	want, ok := supported[in.name]
	if !ok {
		return in, []string{fmt.Sprintf("the instruction %.40q is not supported", node.Value)}
	}
	for word := node.Next; word != nil; word = word.Next {
		in.words = append(in.words, word.Value)
	}
	for _, flag := range node.Flags {
		switch name, value, _ := strings.Cut(flag, "="); {
		case !slices.Contains(want.flags, name):
			flaws = append(flaws, fmt.Sprintf("%s %.40s is not supported", in.name, name))
		case value == "" || in.flags[name] != "":
			flaws = append(flaws, fmt.Sprintf("%s takes %s=VALUE, once", in.name, name))
		default:
			in.flags[name] = value
		}
	}
	if len(node.Heredocs) > 0 {
		flaws = append(flaws, in.name+" with a here-document (<<) is not supported")
	}
	n := len(in.words)
	if n < want.words || n == 0 && !in.exec || in.name == "FROM" && n != 1 && (n != 3 || !strings.EqualFold(in.words[1], "AS")) {
		flaws = append(flaws, fmt.Sprintf("write %s %s", in.name, want.usage))
	}
	return in, flaws
}
