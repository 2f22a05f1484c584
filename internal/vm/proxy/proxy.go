// Package proxy is the host's end of a guest's connections.
package proxy

import (
	"context"
	"errors"
	"io"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/policy"
)

// A Proxy serves one run.
type Proxy struct{}

// New makes a proxy for a step with these services.
func New(gate *egress.Gate, services []policy.Service) (*Proxy, error) {
	return nil, errors.ErrUnsupported
}

// Guest returns the configuration of the guest's end.
func (p *Proxy) Guest() []byte { return nil }

// Serve carries connections until ctx or the channel ends.
func (p *Proxy) Serve(ctx context.Context, channel io.ReadWriteCloser) error {
	return errors.ErrUnsupported
}
