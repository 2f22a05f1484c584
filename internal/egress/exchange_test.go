package egress

import (
	"errors"
	"testing"
)

func TestTheZeroVerdictDenies(t *testing.T) {
	s := new(Plan).Open(Limits{Requests: 1, Connections: 1, RequestBytes: 1, ResponseBytes: 1}, nil)
	x, err := s.begin(t.Context(), s.plan.Load(), verdict{}, "", 0, 0)
	if used := s.Close(); x != nil || !errors.Is(err, NotListed) || used.Denials != 1 {
		t.Errorf("got %v, %v, %+v", x, err, used)
	}
}
