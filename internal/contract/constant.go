package contract

import (
	"context"
	"errors"

	"example.com/cordon/internal/value"
)

// constant checks that source is the canonical JSON of a t.
func constant(t *value.Type, source string) (value.Value, error) {
	// A file or dir is a path on the caller's machine, which no author may choose.
	parser := value.Parser{Bulk: func(value.Kind, string, string) (string, error) {
		return "", errors.New("a constant cannot name a file or dir")
	}}
	v, err := parser.Parse(context.Background(), t, []byte(source))
	if err == nil && string(v) != source {
		return nil, errors.New("the constant is not in canonical form")
	}
	return v, err
}
