package run

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/plan"
)

// ThisMachine is the size that plans are made for.
var ThisMachine = sync.OnceValue(func() plan.Machine {
	return plan.Machine{Memory: host.Memory(), Descriptors: host.Descriptors(), Processors: int64(runtime.GOMAXPROCS(0))}
})

var processBudget = sync.OnceValue(func() *budget { return newBudget(ThisMachine().Budget()) })

// ErrDropped is the error of a detached call whose caller gave up while it waited for room.
var ErrDropped = errors.New("the call was dropped while it waited for room, and nothing ran")

type callerKey struct{}

// Detach returns a context for work that ctx can end only while it waits to be admitted.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), callerKey{}, ctx)
}

func (x *execution) admit(ctx context.Context) error {
	x.lease = &lease{budget: x.budget}
	x.onClose(x.lease.release)
	caller, detached := ctx.Value(callerKey{}).(context.Context)
	if !detached {
		return x.lease.take(ctx, x.plan.Share, x.say)
	}
	if x.lease.take(caller, x.plan.Share, x.say) != nil {
		return ErrDropped
	}
	return nil
}

// A budget keeps the calls of a process from crowding each other into failure.
// Calls take its resources in one order and wait their turn for each, so none is
// deadlocked or starved.
type budget [4]struct {
	total int64
	free  *semaphore.Weighted
}

// Processors come last, so that a call can give them back and take others.
func inOrder(r plan.Resources) [4]int64 {
	return [4]int64{r.Memory, r.Sandboxes, r.Descriptors, r.Processors}
}

func newBudget(total plan.Resources) *budget {
	b := new(budget)
	for i, n := range inOrder(total) {
		b[i].total, b[i].free = n, semaphore.NewWeighted(n)
	}
	return b
}

// A lease is what one call holds of a budget.
type lease struct {
	budget *budget
	held   [4]int64
}

// take waits for share. One that is larger than the budget gets all of it, and so runs alone.
func (l *lease) take(ctx context.Context, share plan.Resources, say event.Sink) error {
	for i, n := range inOrder(share) {
		resource := l.budget[i]
		if n = min(n, resource.total); n > 0 && !resource.free.TryAcquire(n) {
			slow := time.AfterFunc(time.Second, func() { say.Routine("waiting for other calls to leave room on this machine") })
			err := resource.free.Acquire(ctx, n)
			if slow.Stop(); err != nil {
				return err
			}
		}
		l.held[i] += n
	}
	return nil
}

// swapProcessors gives back the call's processors, and waits for n.
func (l *lease) swapProcessors(ctx context.Context, n int64, say event.Sink) error {
	l.giveBack(len(l.held) - 1)
	return l.take(ctx, plan.Resources{Processors: n}, say)
}

func (l *lease) giveBack(i int) {
	l.budget[i].free.Release(l.held[i])
	l.held[i] = 0
}

func (l *lease) release() {
	for i := range l.held {
		l.giveBack(i)
	}
}
