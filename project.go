package cordon

import (
	"context"

	"example.com/cordon/internal/rehearse"
)

// A CaseOutcome is how one case of a project went: its File, Line and Name, the time that it Took,
// its Problems, of which it has none if it passed, its tasks' Log and its Trace. Every string is safe to display.
type CaseOutcome = rehearse.Outcome

// TestProject runs the cases in the tests folder of the project in dir, as cordon test does, and
// reports each as it ends. If only is not empty, it picks those that have it in their name or their file's.
//
// It needs no endorsement, and uses no network and nothing in cfg.Home. The error is ErrFailed
// if a case failed, and ErrInvalid if the project or a case is malformed, or there is no case.
func TestProject(ctx context.Context, dir, only string, cfg Config, report func(CaseOutcome)) error {
	h, err := cfg.host()
	if err != nil {
		return err
	}
	return rehearse.Run(ctx, h, dir, only, report)
}
