package egress_test

import (
	"context"
	"errors"
	"net"
	"testing"

	"example.com/cordon/internal/egress"
)

// refusing is a timetable that refuses to connect, or to take a connection over.
type refusing struct{ connect, wrap error }

func (refusing) Await(context.Context)               {}
func (r refusing) Connect(context.Context) error     { return r.connect }
func (r refusing) Wrap(c net.Conn) (net.Conn, error) { return c, r.wrap }

func TestNothingLeavesWithoutTheTimetable(t *testing.T) {
	no := errors.New("not now")
	for _, c := range []struct {
		pacer          egress.Pacer
		lookups, dials int
		fails          bool
	}{{refusing{}, 1, 1, false}, {refusing{connect: no}, 0, 0, true}, {refusing{wrap: no}, 1, 1, true}} {
		w := newWorld(t)
		w.serve(public+":80", hello)
		g := w.open("http://*.example.com") // whose names are looked up on use
		g.Pace(c.pacer)
		_, err := fetch(g, w.get("http://a.example.com"))
		if (err != nil) != c.fails || len(w.lookups) != c.lookups || len(w.dials) != c.dials {
			t.Errorf("%v: got %v, after the lookups %v and the connections %v", c.pacer, err, w.lookups, w.dials)
		}
	}
}
