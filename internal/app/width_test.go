package app

import (
	"errors"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
)

func TestWidthFitsTheHostsMemory(t *testing.T) {
	step := &contract.Node{Task: contract.Task{Limits: contract.Limits{Memory: 100}}}
	for _, c := range []struct {
		jobs, want int
		memory     int64
		err        error
	}{
		{0, 4, 10_000, nil}, {9, 9, 10_000, nil}, {9, 3, 600, nil}, {9, 1, 100, nil},
		{1, 0, 99, fault.ErrRefused}, {-1, 0, 10_000, fault.ErrInvalid}, {1025, 0, 10_000, fault.ErrInvalid},
	} {
		if got, err := widthOf(step, c.jobs, c.memory); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}
