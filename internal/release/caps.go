package release

import (
	"cmp"
	"fmt"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// The default caps of the screen.
const (
	DefaultBytes = 1 << 20
	DefaultFiles = 16
	DefaultRuns  = 5
)

// MaxExamined is the most files of one run that a gate looks at. The rest are held.
const MaxExamined = 10_000

// Caps bound what the screen releases. The zero Caps release nothing.
type Caps struct {
	Bytes int64 // a file
	Files int   // a run
	Runs  int   // a UTC day, for one label
}

// OrDefault gives each cap that is 0 its default, and refuses one out of range.
func (c Caps) OrDefault() (Caps, error) {
	const maxBytes, maxRuns = 1 << 30, 100_000
	switch {
	case c.Bytes < 0 || c.Bytes > maxBytes:
		return Caps{}, fault.Invalid("--max-released-bytes must be from 1 to %s", text.Size(maxBytes))
	case c.Files < 0 || c.Files > MaxExamined:
		return Caps{}, fault.Invalid("--max-released-files must be from 1 to %d", MaxExamined)
	case c.Runs < 0 || c.Runs > maxRuns:
		return Caps{}, fault.Invalid("--max-releases-per-day must be from 1 to %d", maxRuns)
	}
	return Caps{cmp.Or(c.Bytes, DefaultBytes), cmp.Or(c.Files, DefaultFiles), cmp.Or(c.Runs, DefaultRuns)}, nil
}

// Bound says how much a workload that hides data in clean-looking files can get out.
func (c Caps) Bound() string {
	return fmt.Sprintf("%s × %s × %s = %s a day, plus the files' lengths and count",
		text.Count(c.Runs, "run"), text.Count(c.Files, "file"), text.Size(c.Bytes), text.Size(int64(c.Runs)*int64(c.Files)*c.Bytes))
}
