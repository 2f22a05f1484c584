package run

import (
	"context"
	"errors"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/kv"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// claimWait is how long a call waits, before its first step, for another process to let go of its stores.
const claimWait = 10 * time.Second

// claimStores checks and widens the record of each store that the function uses, whatever its steps will do.
func (x *execution) claimStores(ctx context.Context) error {
	if x.stores == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, x.claimWait)
	defer cancel()
	slow := time.AfterFunc(x.claimWait/10, func() { x.say.Notice("waiting for another command to finish with a store") })
	defer slow.Stop()
	return kv.Claim(ctx, x.stores)
}

// A storeTask is a get or a put. It stands in for a step's sandbox, with nothing to
// start or to certify: the host performs it, and no code of the author's runs.
type storeTask struct {
	*contract.Node
	store *kv.Store
	args  []value.Value
}

func (storeTask) Prepare(context.Context, *sandbox.Space) error { return nil }
func (storeTask) Release(context.Context)                       {}
func (storeTask) Close()                                        {}
func (storeTask) Certificate() *seal.Certificate                { return nil }

func (t storeTask) Reserve(context.Context, *sandbox.Space, int) (sandbox.Reserved, error) {
	return t, nil
}

func (t storeTask) Seal(_ context.Context, job sandbox.Job) (sandbox.Sealed, error) {
	t.args = job.Args
	return t, nil
}

func (t storeTask) Exec(ctx context.Context) (value.Value, error) {
	found, err := t.access(ctx)
	switch {
	case errors.Is(err, fault.ErrRefused):
		return nil, fault.Store.Errorf("%s", err.Error())
	case err != nil:
		return nil, err
	case found == nil:
		return value.Null, nil
	}
	// The file has no checksums, and later steps take a value's form on trust.
	if found, err = (value.Parser{Yield: turns.From(ctx).Await}).Parse(ctx, t.Store.Value, found); err != nil {
		return nil, fault.BadResult.Errorf("the store %q has a damaged value for this key", t.Store.Name)
	}
	return value.Some(t.Task.Type.Result, found), nil
}

// access starts in the lane's turn. Each turn that it outlasts counts as full.
func (t storeTask) access(ctx context.Context) (value.Value, error) {
	if seat := turns.From(ctx); seat != nil {
		actor, _ := seat.Attach(ctx, unpausable{})
		defer actor.Detach()
	}
	if t.Task.Kind == contract.Put {
		return t.store.Put(ctx, t.args[0], t.args[1])
	}
	return t.store.Get(ctx, t.args[0])
}

// unpausable is a wait for a lock or the disk, as a lane sees it.
type unpausable struct{}

func (unpausable) Pause()        {}
func (unpausable) Resume()       {}
func (unpausable) Refresh() bool { return false }
func (unpausable) Commit()       {}
