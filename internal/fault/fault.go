// Package fault classifies errors: whose they are, which decides the exit
// code, and why a step failed, which is all that a receipt keeps of one.
package fault

import (
	"errors"
	"fmt"
	"strings"
)

// The classes of error. Test for them with errors.Is. An error in none of
// them is the host's own, such as a full disk.
var (
	ErrFailed  = errors.New("the function failed")
	ErrInvalid = errors.New("bad usage or input")
	ErrRefused = errors.New("refused")
)

type classed struct {
	error
	class error
}

func (c classed) Unwrap() error        { return c.error }
func (c classed) Is(target error) bool { return target == c.class }

// Failed formats an error of class ErrFailed.
func Failed(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ErrFailed}
}

// Invalid formats an error of class ErrInvalid.
func Invalid(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ErrInvalid}
}

// Refused formats an error of class ErrRefused.
func Refused(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ErrRefused}
}

// An Excerpt is lines of another program's output that explain an error. They are safe to display.
type Excerpt []string

func (e Excerpt) Error() string { return "\n    " + strings.Join(e, "\n    ") }

// A Cause says why a step failed, in a word that the host chose.
type Cause string

// The causes.
const (
	Trap      Cause = "trap"      // the task trapped or panicked
	Exit      Cause = "exit"      // it exited with a status other than 0
	Timeout   Cause = "timeout"   // it passed its time limit
	Memory    Cause = "memory"    // it passed its memory limit
	Cap       Cause = "cap"       // it passed another cap, such as max-output
	BadResult Cause = "result"    // its result is not of its type
	Crash     Cause = "crash"     // its sandbox died or broke protocol
	Seal      Cause = "seal"      // its sandbox was not as planned
	Store     Cause = "store"     // its store was taken over by a version that this one does not cover
	Cancelled Cause = "cancelled" // the caller gave up
	Host      Cause = "host"      // the host could not run it
)

type caused struct {
	error
	cause Cause
}

func (c caused) Unwrap() error { return c.error }

// Errorf formats the error of a step that failed for this cause. The text may
// quote the task, so it is escaped before display and stays out of receipts.
func (c Cause) Errorf(format string, args ...any) error {
	return caused{fmt.Errorf(format, args...), c}
}

// CauseOf returns the cause that err was made with, or Host.
func CauseOf(err error) Cause {
	if c, ok := errors.AsType[caused](err); ok {
		return c.cause
	}
	return Host
}
