package rehearse

import (
	"fmt"
	"time"

	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/value"
)

// trace tells what each step did, in the function's order. The elements of an
// each share their connections, so that step's requests follow them all.
func (s *script) trace(steps []plan.Step, result value.Value, failure error) (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("call %s %s", s.Function, brief(s.Input))
	for _, step := range steps {
		uses := s.uses[step.Name]
		if uses == nil {
			add("  step %s: not run", step.Name)
		}
		for i, use := range uses {
			add("  step %s: %v", step.Name, use.Took.Round(10*time.Microsecond))
			for j, param := range step.Task.Type.Params {
				add("    arg     %s = %s", param.Name, use.Args[j])
			}
			if i == len(uses)-1 {
				for _, line := range s.requests[step.Name] {
					add("    %s", line)
				}
			}
			if use.Err != nil {
				add("    failed  %v", use.Err)
			} else {
				add("    result  %s", use.Result)
			}
		}
	}
	if failure != nil {
		add("  failed: %v", failure)
	} else {
		add("  returned %s", brief(result))
	}
	return lines
}
