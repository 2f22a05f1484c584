package explain

import (
	"math"

	"example.com/cordon/internal/value"
)

// A schema is a JSON Schema, draft 2020-12.
type schema = map[string]any

// A Side is which way a value travels. An input has several spellings, and an output has one.
type Side bool

// The sides.
const (
	Input  Side = false
	Output Side = true
)

// Schema describes the JSON of a t. It has no bound past 2^53: model providers
// refuse such a schema, and the agent's whole session with it. A call still checks the range.
func (s Side) Schema(t *value.Type) map[string]any {
	if t == nil {
		return schema{"type": "null"}
	}
	switch t.Kind {
	case value.Bool:
		return schema{"type": "boolean"}
	case value.U64:
		return schema{"type": "integer", "minimum": 0}
	case value.S64:
		return schema{"type": "integer"}
	case value.U8, value.U16, value.U32:
		return schema{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> (64 - t.Kind.Bits())}
	case value.S8, value.S16, value.S32:
		high := int64(math.MaxInt64) >> (64 - t.Kind.Bits())
		return schema{"type": "integer", "minimum": -high - 1, "maximum": high}
	case value.F32, value.F64:
		return anyOf(schema{"type": "number"}, oneWord("NaN", "Infinity", "-Infinity"))
	case value.Char:
		return schema{"type": "string", "minLength": 1, "maxLength": 1}
	case value.String:
		return schema{"type": "string"}
	case value.File, value.Dir:
		where := ", relative to the server's root folder"
		if s == Output {
			where = " in the server's output folder"
		}
		return schema{"type": "string", "description": "The path of a " + string(t.Kind) + where}
	case value.List:
		return s.list(t)
	case value.Option:
		some := s.Schema(t.Elem)
		if t.Elem.Kind == value.Option {
			some = object(schema{"some": some}, "some")
		}
		return anyOf(some, s.Schema(nil))
	case value.Record:
		return s.record(t)
	case value.Tuple:
		return s.tuple(t)
	case value.Flags:
		return schema{"type": "array", "items": oneWord(t.Names()...), "uniqueItems": true}
	case value.Enum, value.Variant, value.Result:
		return s.cases(t)
	}
	return schema{"not": schema{}}
}

func (s Side) list(t *value.Type) schema {
	array := schema{"type": "array", "items": s.Schema(t.Elem)}
	if t.Elem.Kind != value.U8 {
		return array
	}
	base64 := schema{"type": "string", "contentEncoding": "base64"}
	if s == Output {
		return base64
	}
	base64["pattern"] = `^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`
	return anyOf(base64, array)
}

func (s Side) record(t *value.Type) schema {
	properties := schema{}
	var required []string
	for _, f := range t.Fields {
		properties[f.Name] = s.Schema(f.Type)
		if s == Output || f.Type.Kind != value.Option {
			required = append(required, f.Name)
		}
	}
	return object(properties, required...)
}

func (s Side) tuple(t *value.Type) schema {
	var members []schema
	for _, f := range t.Fields {
		members = append(members, s.Schema(f.Type))
	}
	// Some clients refuse an array without items, which maxItems makes moot.
	return schema{"type": "array", "prefixItems": members, "items": schema{}, "minItems": len(members), "maxItems": len(members)}
}

func (s Side) cases(t *value.Type) schema {
	var bare []string
	var forms []schema
	for _, f := range t.Fields {
		if f.Type == nil {
			bare = append(bare, f.Name)
		} else {
			forms = append(forms, object(schema{f.Name: s.Schema(f.Type)}, f.Name))
		}
	}
	if bare != nil {
		forms = append(forms, oneWord(bare...))
	}
	return anyOf(forms...)
}

func object(properties schema, required ...string) schema {
	return schema{"type": "object", "properties": properties, "required": append([]string{}, required...), "additionalProperties": false}
}

func oneWord(words ...string) schema { return schema{"type": "string", "enum": words} }

func anyOf(forms ...schema) schema {
	if len(forms) == 1 {
		return forms[0]
	}
	return schema{"anyOf": forms}
}
