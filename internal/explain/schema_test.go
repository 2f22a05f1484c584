package explain

import (
	"bytes"
	"encoding/json"
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"pgregory.net/rapid"

	"example.com/cordon/internal/value"
	"example.com/cordon/internal/value/valuetest"
)

// check runs a property from a fixed seed, unless -rapid.seed gives another.
func forAll(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func validate(t *rapid.T, s schema, data []byte) error {
	var parsed jsonschema.Schema
	var instance any
	encoded, _ := json.Marshal(s)
	if json.Unmarshal(encoded, &parsed) != nil || json.Unmarshal(data, &instance) != nil {
		t.Fatalf("cannot read %s or %s", encoded, data)
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return resolved.Validate(instance)
}

func TestSchemasAdmitEveryValue(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		typ := valuetest.Type(3).Draw(t, "type")
		v := valuetest.Value(typ).Draw(t, "value")
		for _, s := range []Side{Input, Output} {
			if err := validate(t, s.Schema(typ), v); err != nil {
				t.Fatalf("%s as %s: %v", v, typ, err)
			}
		}
	})
}

func TestNoBoundIsPastWhatADoubleCounts(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		typ := valuetest.Type(3).Draw(t, "type")
		for _, s := range []Side{Input, Output} {
			encoded, _ := json.Marshal(s.Schema(typ))
			for d := json.NewDecoder(bytes.NewReader(encoded)); ; {
				token, err := d.Token()
				if err != nil {
					break
				}
				if n, ok := token.(float64); ok && math.Abs(n) >= 1<<53 {
					t.Fatalf("%s has %v: %s", typ, n, encoded)
				}
			}
		}
	})
}

func TestBoundsThatFitStay(t *testing.T) {
	for kind, want := range map[value.Kind]string{
		value.U32: `{"maximum":4294967295,"minimum":0,"type":"integer"}`,
		value.S32: `{"maximum":2147483647,"minimum":-2147483648,"type":"integer"}`,
		value.U64: `{"minimum":0,"type":"integer"}`,
		value.S64: `{"type":"integer"}`,
	} {
		if got, _ := json.Marshal(Input.Schema(&value.Type{Kind: kind})); string(got) != want {
			t.Errorf("%s: got %s, want %s", kind, got, want)
		}
	}
}

// Near misses come from putting another value in one place of a good one.
func TestInputSchemaAgreesWithParse(t *testing.T) {
	strays := []any{nil, true, -1, 0, 1.5, 128, 256, 65536, -32769, 1 << 32, "", "a", "ab", "AQI=", "NaN", "ok", []any{}, []any{1}, schema{}, schema{"some": nil}}
	forAll(t, func(t *rapid.T) {
		typ := valuetest.Type(2).Draw(t, "type")
		var spoil func(json.RawMessage) json.RawMessage
		spoil = func(data json.RawMessage) json.RawMessage {
			var array []json.RawMessage
			var object map[string]json.RawMessage
			var changed any
			switch move := rapid.IntRange(0, 3).Draw(t, "move"); {
			case move > 0 && json.Unmarshal(data, &array) == nil && len(array) > 0:
				if changed = array; move == 1 {
					changed = slices.Concat(array, array[:1])
				} else {
					array[0] = spoil(array[0])
				}
			case move > 0 && json.Unmarshal(data, &object) == nil && len(object) > 0:
				key := ""
				for k := range object {
					key = max(key, k)
				}
				if changed = object; move == 1 {
					delete(object, key)
				} else {
					object[key] = spoil(object[key])
				}
			default:
				changed = rapid.SampledFrom(strays).Draw(t, "stray")
			}
			out, _ := json.Marshal(changed)
			return out
		}
		good := valuetest.Value(typ).Draw(t, "value")
		for range 10 {
			data := spoil(json.RawMessage(good))
			_, parsed := value.Parse(typ, data)
			if valid := validate(t, Input.Schema(typ), data); (valid == nil) != (parsed == nil) {
				t.Fatalf("%s as %s: the schema says %v, and Parse says %v", data, typ, valid, parsed)
			}
		}
	})
}
