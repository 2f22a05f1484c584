package policyfile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

const version = 1

var fileKeys = []string{"timing", "routes", "signers", "log", "undeclared-secrets", "classes", "version"}

// parse fills f in. Its errors start with the path and the line.
func (f *file) parse(data []byte, read func(string) ([]byte, error)) error {
	var root map[string]any
	if err := toml.Unmarshal(data, &root); err != nil {
		return f.syntaxError(data, err)
	}
	f.lines = keyLines(data)
	if v, _ := root["version"].(int64); v > version {
		return f.flaw("version", "it has version %d, %v", v, text.ErrLater)
	}
	for _, key := range slices.Sorted(maps.Keys(root)) {
		if err := f.set(key, root[key], read); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) set(key string, value any, read func(string) ([]byte, error)) error {
	switch key {
	case "version":
		if value != int64(version) {
			return f.flaw(key, "write version = %d, or leave it out", version)
		}
	case "routes":
		return f.setIf(&f.noRoutes, key, value, false)
	case "undeclared-secrets":
		return f.setIf(&f.onlyDeclared, key, value, false)
	case "log":
		return f.setIf(&f.log, key, value, true)
	case "timing":
		return f.setTiming(value)
	case "signers":
		return f.setSigners(value, read)
	case "classes":
		return f.setClasses(value)
	default:
		return f.unknown("", key, fileKeys)
	}
	return nil
}

// setIf turns a rule on if its key has the strict value.
func (f *file) setIf(rule *bool, key string, value any, strict bool) error {
	if _, ok := value.(bool); !ok {
		return f.flaw(key, "%s must be true or false, with no quotes", key)
	}
	*rule = value == strict
	return nil
}

func (f *file) setTiming(value any) error {
	modes := []string{string(engine.Turns), string(engine.Padded), string(engine.Full), string(engine.Open)}
	written, ok := stringsOf(value)
	if !ok || len(written) == 0 {
		return f.flaw("timing", `timing must list the modes that are allowed, as in ["turns", "padded", "full"]`)
	}
	for _, mode := range written {
		if !slices.Contains(modes, mode) {
			return f.flaw("timing", "timing has no mode %.40q%s; it has %s", mode, text.Suggest(mode, modes), text.List(modes))
		}
		f.timing = append(f.timing, engine.Timing(mode))
	}
	return nil
}

func (f *file) setSigners(value any, read func(string) ([]byte, error)) error {
	path, _ := value.(string)
	if path == "" {
		return f.flaw("signers", `signers must name one file, as in "allowed_signers"`)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(f.path), path)
	}
	data, err := read(path)
	if err != nil {
		return f.flaw("signers", "signers: %v", err)
	}
	allowed, err := signer.ParseAllowed(path, data)
	f.signers = &allowed
	return err
}

func stringsOf(value any) (all []string, ok bool) {
	items, ok := value.([]any)
	for _, item := range items {
		s, isString := item.(string)
		all, ok = append(all, s), ok && isString
	}
	return all, ok
}

func (f *file) flaw(key, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.path, f.line(key), fmt.Sprintf(format, args...))
}

// unknown is the error for a key that is not one of known. table is "", or ends in a dot.
func (f *file) unknown(table, key string, known []string) error {
	hint := text.Suggest(key, known)
	switch {
	case hint != "":
	case slices.Contains(fileKeys, key):
		hint = ": move it above the first [table]"
	default:
		hint = ": the keys here are " + text.List(known)
	}
	return f.flaw(table+key, "unknown key %.70q%s", key, hint)
}

func (f *file) syntaxError(data []byte, err error) error {
	where, hint := f.path, ""
	if flaw, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, _ := flaw.Position()
		where = fmt.Sprintf("%s:%d", f.path, row)
		switch line := strings.Split(string(data), "\n")[row-1]; {
		case strings.ContainsAny(line, "“”‘’\u00a0"):
			hint = ": use straight quotes and plain spaces"
		case strings.Contains(line, `\`):
			hint = ": write a path with / or in 'single quotes'"
		}
	}
	return fmt.Errorf("%s: %.200s%s", where, strings.TrimPrefix(err.Error(), "toml: "), hint)
}

// keyLines returns the line on which each dotted key first appears. The decoder keeps none.
func keyLines(data []byte) map[string]int {
	lines, table := map[string]int{}, ""
	var p unstable.Parser
	for p.Reset(data); p.NextExpression(); {
		e, key := p.Expression(), ""
		if e.Kind == unstable.KeyValue {
			key = table
		}
		for part := e.Key(); part.Next(); key += "." {
			if key += string(part.Node().Data); lines[key] == 0 {
				lines[key] = p.Shape(part.Node().Raw).Start.Line
			}
		}
		if e.Kind != unstable.KeyValue {
			table = key
		}
	}
	return lines
}

// line returns that of a dotted key, or of the inline table that holds it.
func (f *file) line(key string) int {
	for f.lines[key] == 0 && strings.Contains(key, ".") {
		key = key[:strings.LastIndex(key, ".")]
	}
	return f.lines[key]
}
