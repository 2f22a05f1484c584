package release

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
)

// version is that of the ledger, the report, the audit and the record.
const version = 1

// DefaultLabel keys the runs that have no label of their own.
const DefaultLabel = "default"

// A ledger counts the screened runs of its latest day, by label.
type ledger struct {
	Version int             `json:"version"`
	Day     string          `json:"day"`
	Runs    map[string]uint `json:"runs"`
}

// CheckLabel refuses a label that the ledger cannot be keyed by.
func CheckLabel(label string) error {
	if !namePattern.MatchString(label) {
		return fault.Invalid("--label %.80q: use up to 40 letters, digits, dots, dashes and underscores", label)
	}
	return nil
}

// Debit durably counts a run against label's cap for the UTC day, and returns
// its number, from 1. It returns 0 if the cap is reached, or with an error.
func Debit(home, label string, most int, now time.Time) (int, error) {
	if err := CheckLabel(label); err != nil {
		return 0, err
	}
	path := filepath.Join(home, "ledger.json")
	number, err := debit(path, label, most, now.UTC().Format(time.DateOnly))
	if err != nil {
		return 0, fault.Refused("the ledger of releases cannot be used, so nothing runs behind the screen: %w", err)
	}
	return number, nil
}

func debit(path, label string, most int, today string) (int, error) {
	lock, err := store.Lock(path, "the ledger of releases")
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	var l ledger
	err = store.ReadJSON(path, &l)
	if _, noDay := time.Parse(time.DateOnly, l.Day); err == nil && (noDay != nil || l.Runs == nil) {
		err = errDamaged
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%w; repair %s, or delete it to start the day's count again", err, path)
	}
	if today > l.Day { // a clock that went back starts no new count
		l = ledger{version, today, map[string]uint{}}
	}
	if l.Runs[label] >= uint(max(most, 0)) {
		return 0, nil
	}
	l.Runs[label]++
	return int(l.Runs[label]), store.WriteJSON(path, 0o600, l)
}

var errDamaged = errors.New("it is damaged")
