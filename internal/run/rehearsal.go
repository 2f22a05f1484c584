package run

import (
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// A Traced is one use of a step's task. A step with an each has one for each element.
type Traced struct {
	Step   string
	Args   []value.Value
	Result value.Value
	Err    error
	Took   time.Duration
}

// checkRehearsal keeps a contract that no one endorsed from all that is the caller's,
// and the caller's data from a throwaway host, whose compiler is only for tests.
func (cfg Config) checkRehearsal() error {
	p := cfg.Plan
	switch {
	case p.Endorsed.IsRehearsal() != cfg.Host.IsThrowaway():
		return fault.Refused("a test, and nothing else, runs on throwaway state")
	case !p.Endorsed.IsRehearsal():
		return nil
	case !cfg.Network.IsCanned():
		return fault.Refused("a test can have no network")
	case p.Files.Anywhere || p.Files.Root != "" || p.Out != "":
		return fault.Refused("a test can neither read nor write your files")
	}
	for _, s := range p.Steps {
		if s.Task.Kind == contract.VM {
			return fault.Refused("step %q needs a VM, and a test runs only WebAssembly and stores", s.Name)
		}
	}
	return nil
}
