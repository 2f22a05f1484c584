package profile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

const (
	version = 1
	maxFile = 32 << 10 // all of it is shown to a person
)

// decode returns the settings in the file of this name, as they are written.
func decode(name string, data []byte) (Settings, error) {
	var table map[string]any
	// Line endings within a multi-line string would otherwise reach the command.
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if err := toml.Unmarshal(data, &table); err != nil {
		return nil, syntaxError(name, data, err)
	}
	if v, _ := table["version"].(int64); v > version {
		return nil, fault.Invalid("%s has version %d, %w", name, v, text.ErrLater)
	} else if v != version {
		return nil, fault.Invalid("%s: a profile file needs the line version = %d, with no quotes", name, version)
	}
	delete(table, "version")
	s := Settings{}
	for _, given := range slices.Sorted(maps.Keys(table)) {
		k, known := findKey(given)
		if !known {
			return nil, fault.Invalid("%s: %w", name, unknownKey(given))
		}
		values, ok := k.form.decode(table[given])
		if !ok {
			return nil, fault.Invalid("%s: %s must be %s", name, given, k.form)
		}
		if given != CommandKey && slices.Contains(values, "") {
			return nil, fault.Invalid("%s: %s cannot be empty", name, given)
		}
		s[given] = values
	}
	return s, nil
}

func syntaxError(name string, data []byte, err error) error {
	var hint string
	if flaw, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, _ := flaw.Position()
		name = fmt.Sprintf("%s:%d", name, row)
		switch line := strings.Split(string(data), "\n")[row-1]; {
		case strings.ContainsAny(line, "“”‘’\u00a0"):
			hint = ": use straight quotes and plain spaces"
		case strings.Contains(line, `\`):
			hint = ": write a path with / or in 'single quotes'"
		}
	}
	return fault.Invalid("%s: %.200s%s", name, strings.TrimPrefix(err.Error(), "toml: "), hint)
}

func unknownKey(given string) error {
	var names []string
	for _, k := range keys {
		names = append(names, k.name)
	}
	return fmt.Errorf("a profile file cannot set %.70q%s; it has only %s, and any other flag must be typed", given, text.Suggest(given, names), text.List(names))
}

// decode returns a TOML value as a flag would be given it.
func (f form) decode(value any) (values []string, ok bool) {
	switch v := value.(type) {
	case string:
		return []string{v}, f == oneText || f == size
	case int64:
		return []string{strconv.FormatInt(v, 10)}, f == number
	case bool:
		return []string{strconv.FormatBool(v)}, f == boolean
	case []any:
		for _, item := range v {
			s, isText := item.(string)
			if !isText {
				return nil, false
			}
			values = append(values, s)
		}
		return values, f == list
	}
	return nil, false
}

// encode is the reverse of decode, for values that a flag has accepted.
func (f form) encode(values []string) any {
	if f == list {
		return values
	}
	n, _ := strconv.ParseInt(values[0], 10, 64)
	switch {
	case f == number:
		return n
	case f == boolean:
		return values[0] == "true"
	case f == size && n > 0 && n%(1<<20) == 0:
		return fmt.Sprint(n>>20, "MiB")
	}
	return values[0]
}

func encode(s Settings) ([]byte, error) {
	out := bytes.NewBufferString(fmt.Sprintf(`# A profile for Cordon: cordon run --profile FILE
# Each key is a flag of cordon run. Relative paths start at this file's folder.
version = %d

`, version))
	for _, k := range keys {
		if values := s[k.name]; len(values) > 0 {
			encoder := toml.NewEncoder(out).SetArraysMultiline(k.name != CommandKey)
			if err := encoder.Encode(map[string]any{k.name: k.form.encode(values)}); err != nil {
				return nil, err
			}
		}
	}
	return out.Bytes(), nil
}
