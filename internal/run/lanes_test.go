package run

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/turns"
)

// loadLanes makes the runner of twoServices, as a parallel contract.
func (w *world) loadLanes() {
	spec := twoServices()
	spec.Parallel, w.request.Timing = true, ""
	spec.Format = spec.NeededFormat()
	w.load(spec)
	w.runner.clock = nil
}

// busy is a task that is always computing.
type busy struct{}

func (busy) Pause()        {}
func (busy) Resume()       {}
func (busy) Refresh() bool { return false }
func (busy) Commit()       {}

func TestALanesSandboxesAreReleasedAfterTheLastLane(t *testing.T) {
	in(t, func(w *world) {
		w.loadLanes()
		w.tasks["b"].first(func(ctx context.Context, _ sandbox.Job) {
			actor, _ := turns.From(ctx).Attach(ctx, busy{})
			defer actor.Detach()
			time.Sleep(3 * 2 * turns.Length)
			w.equal([]int{w.count("unseal a"), w.count("release")}, "[1 0]")
		})
		w.tasks["c"].first(func(context.Context, sandbox.Job) { w.equal(w.count("release"), 2) })
		r, err := w.call(xy)
		w.must(err)
		w.equal([]any{r.Timing, r.Steps[0].FullTurns, r.Steps[1].FullTurns, r.Steps[0].Padded}, "[turns 0 3 false]")
	})
}

func TestInABatchALaneReleasesEachRowsSandboxes(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		w.loadLanes()
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.equal(w.count("reserve a")-w.count("release a"), 1) })
		_, _, err := w.batch(&Batch{}, xy, xy, xy)
		w.must(err)
		w.equal(w.count("release a"), 3)
	})
}

// busyOnce is a network whose service answers 503, and then 200. It notes when each connection opens.
type busyOnce struct{ dials []time.Time }

func (*busyOnce) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("93.184.216.34")}, nil
}

func (b *busyOnce) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	b.dials = append(b.dials, time.Now())
	status := map[bool]string{true: "503 Busy", false: "200 OK"}[len(b.dials) == 1]
	go func() {
		defer server.Close()
		if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
			write(server, "HTTP/1.1 "+status+"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
		}
	}()
	return client, nil
}

func TestAStepsRequestsGetItsTurnsAndItsRetries(t *testing.T) {
	for _, lanes := range []bool{true, false} {
		in(t, func(w *world) {
			service := new(busyOnce)
			network, err := egress.New(egress.Config{Resolver: service, Dialer: service, Retries: 1})
			w.must(err)
			if w.Network = network; lanes {
				w.loadLanes()
			} else {
				w.load(twoServices())
			}
			var asked time.Time
			w.tasks["a"].first(func(ctx context.Context, job sandbox.Job) {
				asked = time.Now()
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://one.example", nil)
				if resp, err := job.Egress.RoundTrip(req); err == nil {
					resp.Body.Close()
				}
			})
			_, err = w.call(xy)
			w.must(err)
			// A lane waits to connect, and then refuses a pipe, which is no socket.
			if at := service.dials; len(at) != map[bool]int{true: 1, false: 2}[lanes] || at[0].After(asked) != lanes {
				w.Errorf("with lanes %t, asked at %v, and the service saw %v", lanes, asked, at)
			}
		})
	}
}

func TestAStepWithNoSandboxFailsBeforeItsTask(t *testing.T) {
	in(t, func(w *world) {
		w.load(function(reads("a", "x", ""), reads("b", "a", "")))
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.tasks["b"].reserve = func() error { return errHost } })
		_, _, _ = w.batch(&Batch{}, xy)
		w.equal(w.count("seal b"), 0)
	})
}
