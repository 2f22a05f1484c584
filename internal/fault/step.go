package fault

import (
	"errors"
	"fmt"
)

// Advice is what the host knows of a step's failure, beyond the task's own words.
type Advice struct {
	Service string // the URL of the last service that answered the step, or ""
	Status  int    // the HTTP status of that answer, or 0
	Retry   bool   // whether the same call could succeed later
}

type advised struct {
	error
	Advice
}

func (a advised) Unwrap() error { return a.error }

// On adds the advice to a step's error.
func (a Advice) On(err error) error {
	words := "trying again is unlikely to help"
	if a.Retry {
		words = "trying again could help"
	}
	if a.Status != 0 {
		words = fmt.Sprintf("%s last answered %d; %s", a.Service, a.Status, words)
	}
	return advised{fmt.Errorf("%w (%s)", err, words), a}
}

// AdviceOf returns the advice that is on err, if any.
func AdviceOf(err error) Advice {
	a, _ := errors.AsType[advised](err)
	return a.Advice
}

// A StepError is the error of a call that failed because steps did. It describes the
// first of them, except that Retry must hold for them all. It is of class ErrFailed.
type StepError struct {
	Step string
	Advice
	Message string // of the whole call; it may quote a task
}

func (e *StepError) Error() string { return e.Message }

// Unwrap returns ErrFailed.
func (e *StepError) Unwrap() error { return ErrFailed }
