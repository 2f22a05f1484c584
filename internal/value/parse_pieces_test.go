package value

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
)

func TestALongStringYieldsAndParsesTheSame(t *testing.T) {
	const pieces, mixed = 4, `aé😀\n\\u\"\/\u00e9\ud7ff\ud83d\ude00\uD83D\uDE00\u0001`
	for _, end := range []string{`"`, `\ud83d"`, `\ude00"`, "\xff\"", `\`} {
		for offset := range len(mixed) { // so that a piece would end at each of its bytes
			data := []byte(`"` + strings.Repeat("x", offset) + strings.Repeat(mixed, pieces*piece/len(mixed)) + end)
			yields := 0
			got, err := Parser{Yield: func(context.Context) { yields++ }}.Parse(t.Context(), &Type{Kind: String}, data)
			want, wantErr := Parser{}.Parse(t.Context(), &Type{Kind: String}, data)
			if !bytes.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) || (err == nil) != (end == `"`) {
				t.Fatalf("ending in %q, at offset %d: got %d bytes and %v, want %d and %v", end, offset, len(got), err, len(want), wantErr)
			}
			if err == nil && yields < 2*pieces {
				t.Fatalf("it yielded %d times in two passes over %d pieces", yields, pieces)
			}
		}
	}
}
