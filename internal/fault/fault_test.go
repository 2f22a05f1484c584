package fault

import (
	"errors"
	"io"
	"testing"
)

func TestClasses(t *testing.T) {
	for class, errorf := range map[error]func(string, ...any) error{ErrFailed: Failed, ErrInvalid: Invalid, ErrRefused: Refused} {
		err := errorf("a: %w", Trap.Errorf("b: %w", io.EOF))
		for _, other := range []error{ErrFailed, ErrInvalid, ErrRefused} {
			if errors.Is(err, other) != errors.Is(class, other) {
				t.Errorf("%v is mixed up with %v", class, other)
			}
		}
		if err.Error() != "a: b: EOF" || !errors.Is(err, io.EOF) || CauseOf(err) != Trap || CauseOf(errorf("a")) != Host {
			t.Errorf("%v: got %v, caused by %s", class, err, CauseOf(err))
		}
	}
}
