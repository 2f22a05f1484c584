package client

import (
	"context"
	"encoding/json"
	"errors"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/value"
)

// valueOverhead is the further memory that a component's executor may use:
// Wasmtime holds two copies of a value in passing, of up to 128 MiB each.
const valueOverhead = 256 << 20

// Export returns the full name and the type of a component's function. An
// empty name stands for its only one. Nothing is run. A flaw in the component
// or the name is an error of class fault.ErrInvalid.
func Export(ctx context.Context, cfg Config, binary []byte, name string) (string, value.Func, error) {
	task := contract.Task{Kind: contract.Component, Wasm: digest.Of(binary)}
	p, err := Prepare(ctx, cfg, task, func() ([]byte, error) { return binary, nil })
	if err != nil {
		return "", value.Func{}, err
	}
	defer p.Close()
	var found wire.Signature
	p.certify = func(e *executor, _ contract.Task, _ seal.CodePlan, _ seal.CodeEvidence) (none *seal.Certificate, err error) {
		found, err = e.choose(name)
		return none, err
	}
	err = p.Warm(ctx)
	return found.Export, found.Type, err
}

func (e *executor) certifyComponent(task contract.Task, plan seal.CodePlan, code seal.CodeEvidence) (*seal.Certificate, error) {
	want := seal.Export{Name: task.Export, Type: task.Type}
	found, err := e.choose(want.Name)
	if errors.Is(err, fault.ErrInvalid) {
		return nil, fault.Seal.Errorf("%w", fault.Refused("the component is not as the contract says: %s", err.Error()))
	} else if err != nil {
		return nil, err
	}
	return seal.Component(e.confinement, plan, code, want,
		seal.ComponentEvidence{Export: seal.Export{Name: found.Export, Type: found.Type}, Imports: found.Imports})
}

// choose tells an executor which export its calls are for.
func (e *executor) choose(name string) (found wire.Signature, err error) {
	if len(name) > wire.MaxData {
		return found, fault.Invalid("it exports no function %.200q", name)
	}
	if err := e.conn.Send(wire.Frame{Kind: wire.Export, Data: []byte(name)}); err != nil {
		return found, e.lost(err)
	}
	var answer []byte
	for len(answer) <= wire.MaxSignature {
		f, err := e.receive(wire.Data, wire.Done)
		if err != nil {
			return found, err
		}
		if f.Kind == wire.Done {
			break
		}
		answer = append(answer, f.Data...)
	}
	if len(answer) > wire.MaxSignature || json.Unmarshal(answer, &found) != nil || found.Type.Check() != nil {
		return wire.Signature{}, fault.Crash.Errorf("the executor broke protocol with a malformed signature")
	}
	return found, nil
}
