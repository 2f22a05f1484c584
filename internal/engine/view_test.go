package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// testKey is the key of pseudonyms.
var testKey = []byte(strings.Repeat("k", 32))

func TestATaskGetsOnlyTheView(t *testing.T) {
	const given = `{"name": "Ada x z", "yes": true, "no": false, "rows": [{"n": 11, "note": "x y"}, {"n": 29}, {"n": 3, "note": "z"}], "pay": "cash"}`
	texts := ct.List(ct.String)
	for _, c := range []struct {
		each string
		arg  ct.Arg
		want string
	}{
		{"", arg("name|prefix(2)", ct.String), `"Ad"`},
		{"", arg("name?|suffix(1)", ct.Option(ct.String)), `"z"`},
		{"", arg("pay.card?|domain", ct.Option(ct.String)), `null`},
		{"", arg("rows[].n|band(10)", ct.List(ct.U8)), `"ChQA"`},
		{"", arg("rows[].note.some|prefix(1)", texts), `["x","z"]`},
		{"", arg("name|redact(pay.card,rows[].note.some)", ct.String), `"Ada [redacted] [redacted]"`},
		// printf 3 | openssl dgst -sha256 -hmac kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk
		{"rows", arg("item.n|pseudonym", ct.String), `"7b1ed00969f79b63df2b372f40d7b1e9edbe129f1d1f3b64276b4fe1149d6c9c"]`},
		{"rows", arg("item.note.some|redact(name)", ct.String), `["[redacted] y","[redacted]"]`},
	} {
		returns := arg("a", c.arg.Type)
		if c.each != "" {
			returns.Type = texts
		}
		call, in := newCall(t, ct.Spec(input, returns, with(passes("a", c.arg), "", c.each, "")), nil), parse(t, input, given)
		got, _, err := call.on(t.Context(), in)
		b := newBatch(t, call, 1, 0, in)
		_, _ = b.Run(t.Context())
		if row, _ := b.Result(t.Context(), 0, in); !strings.HasSuffix(string(got), c.want) || string(row) != string(got) {
			t.Errorf("%s: got %s, %v, and in a batch %s; want %s", c.arg.Path, got, err, row, c.want)
		}
		if bound, _ := b.Steps[0].Bound.Get(0); strings.Contains(string(bound), "Ada x") {
			t.Errorf("%s: a batch keeps the field for the step", c.arg.Path)
		}
	}
}

func TestAViewOfEveryElement(t *testing.T) {
	texts := ct.List(ct.String)
	call := newCall(t, ct.Spec(ct.Of(value.Record, "all", texts), arg("all[]|prefix(1)", texts)), nil)
	if got, _, err := call.on(t.Context(), value.Value(`{"all":["ab","cd"]}`)); string(got) != `["a","c"]` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPseudonymsNeedAKey(t *testing.T) {
	in := parse(t, input, sample)
	for path, needs := range map[string]bool{"name|pseudonym": true, "name|domain": false} {
		f := analyze(t, ct.Spec(input, arg(path, ct.String)))
		for _, key := range [][]byte{nil, testKey[1:], testKey} {
			call, batch := Call{Function: f, PseudonymKey: key}, Batch{Function: f, PseudonymKey: key}
			for _, err := range []error{call.Read(t.Context(), in), batch.Add(t.Context(), in)} {
				if errors.Is(err, fault.ErrRefused) != (needs && len(key) < len(testKey)) {
					t.Errorf("%s with a key of %d bytes: %v", path, len(key), err)
				}
			}
		}
	}
}

func TestTooManyPutsForLanesArePadded(t *testing.T) {
	var steps []ct.Step
	for i := range flow.MaxOverlap + 1 {
		steps = append(steps, ct.Put(fmt.Sprint("p", i), "s", name, name))
	}
	if got := Turns.For(analyze(t, parallel(ct.Spec(input, ct.Arg{}, steps...))), false); got != Padded {
		t.Errorf("got %s", got)
	}
}
