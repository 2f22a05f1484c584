package task

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
)

// A matcher prepares the arguments for encoding/json, which would ignore
// "post-code" for a field PostCode. It takes the hyphens out of such a key, in
// place, and tells the log of each field that nothing fills.
type matcher struct {
	log     io.Writer
	structs map[reflect.Type][]*field
}

// A field is one that encoding/json fills.
type field struct {
	goName, key string
	typ         reflect.Type
	tagged      bool
	quiet       bool // it may stay unfilled, or the log has been told
}

// walk matches the keys in a JSON value with the fields in t. What is not of t's shape is for encoding/json to report.
func (m *matcher) walk(t reflect.Type, value []byte) error {
	if t = target(t); t == nil || len(value) == 0 {
		return nil
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct && value[0] == '{':
		return m.object(m.fields(t), split(value))
	case kind == reflect.Map && value[0] == '{', (kind == reflect.Slice || kind == reflect.Array) && value[0] == '[':
		if target(t.Elem()) == nil {
			return nil
		}
		for _, part := range split(value) { // a map's keys are strings, and so are passed over
			if err := m.walk(t.Elem(), part); err != nil {
				return err
			}
		}
	}
	return nil
}

// target returns what t points to, or nil if that holds no fields or decodes itself.
func target(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map, reflect.Slice, reflect.Array:
		if _, custom := reflect.Zero(reflect.PointerTo(t)).Interface().(interface{ UnmarshalJSON([]byte) error }); !custom {
			return t
		}
	}
	return nil
}

// object takes the keys and values of an object, in turn.
func (m *matcher) object(fields []*field, parts [][]byte) error {
	filledBy := make([]string, len(fields))
	var others []int
	for i := 0; i+1 < len(parts); i += 2 {
		key := strings.Trim(string(parts[i]), `"`)
		at := slices.IndexFunc(fields, func(f *field) bool { return f.key == key })
		if at < 0 {
			at = slices.IndexFunc(fields, func(f *field) bool { return strings.EqualFold(f.key, key) })
		}
		if at < 0 {
			others = append(others, i)
			continue
		}
		filledBy[at] = key
		if err := m.walk(fields[at].typ, parts[i+1]); err != nil {
			return err
		}
	}
	unused := ""
	for _, i := range others {
		key := strings.Trim(string(parts[i]), `"`)
		at, err := unhyphenated(fields, filledBy, key)
		if err != nil {
			return err
		}
		if at < 0 {
			unused += fmt.Sprintf(", and no field takes %q", key)
			continue
		}
		filledBy[at] = key
		copy(parts[i], `"`+fields[at].key+`"`+strings.Repeat(" ", len(key)))
		if err := m.walk(fields[at].typ, parts[i+1]); err != nil {
			return err
		}
	}
	for at, f := range fields {
		if filledBy[at] == "" && !f.quiet {
			f.quiet = true
			fmt.Fprintf(m.log, "warning: no argument fills the field %s%s: name it as in the WIT, or tag it `json:\",omitempty\"`\n", f.goName, unused)
		}
	}
	return nil
}

// unhyphenated returns the index of the untagged field that key names but for its hyphens, or -1.
func unhyphenated(fields []*field, filledBy []string, key string) (int, error) {
	found, joined := -1, strings.ReplaceAll(key, "-", "")
	for at, f := range fields {
		if f.tagged || len(f.key) != len(joined) || !strings.EqualFold(f.key, joined) {
			continue
		}
		if found >= 0 {
			return 0, fmt.Errorf("%q matches the fields %s and %s: tag one `json:%[1]q`", key, fields[found].goName, f.goName)
		}
		found = at
	}
	switch {
	case found < 0 || filledBy[found] == "":
		return found, nil
	case strings.Contains(filledBy[found], "-"):
		return 0, fmt.Errorf("%q and %q both match the field %s: tag it, as in `json:%[1]q`", filledBy[found], key, fields[found].goName)
	}
	return -1, nil // the key that is spelt as the field has it
}

// fields lists those of t and of the structs that it embeds, but for the hidden ones.
func (m *matcher) fields(t reflect.Type) []*field {
	all, known := m.structs[t]
	if known {
		return all
	}
	queue := []reflect.Type{t}
	for next := 0; next < len(queue); next++ {
		for i := range queue[next].NumField() {
			f := queue[next].Field(i)
			tag := f.Tag.Get("json")
			key, options, _ := strings.Cut(tag, ",")
			tagged, inner := key != "", f.Type
			if !tagged {
				key = f.Name
			}
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			embeds := f.Anonymous && inner.Kind() == reflect.Struct
			switch {
			case tag == "-" || !f.IsExported() && !embeds:
			case embeds && !tagged:
				if !slices.Contains(queue, inner) {
					queue = append(queue, inner)
				}
			case !slices.ContainsFunc(all, func(outer *field) bool { return outer.key == key }):
				// A pointer may be a case of a variant, of which only one is filled.
				all = append(all, &field{f.Name, key, f.Type, tagged, inner != f.Type || strings.Contains(options, "omit")})
			}
		}
	}
	m.structs[t] = all
	return all
}

// split returns the items of an array, or the keys and values of an object.
func split(value []byte) (parts [][]byte) {
	depth, start := 0, 1
	for i := 1; i < len(value) && depth >= 0; i++ {
		switch value[i] {
		case '"':
			for i++; i < len(value) && value[i] != '"'; i++ {
				if value[i] == '\\' {
					i++
				}
			}
			continue
		case '{', '[':
			depth++
			continue
		case '}', ']':
			if depth--; depth >= 0 {
				continue
			}
		case ',', ':':
			if depth > 0 {
				continue
			}
		default:
			continue
		}
		parts, start = append(parts, bytes.TrimSpace(value[start:i])), i+1
	}
	return parts
}
