package contract

import "time"

// Limits on a contract.
const (
	MaxEncoded   = 16 << 20
	MaxFunctions = 1_000
	MaxTasks     = 5_000
	MaxServices  = 256
	MaxSteps     = 10_000  // in all functions together
	MaxArgs      = 100_000 // in all steps together
	MaxPath      = 2_048
	MaxConst     = 1 << 20
	MaxStores    = 64
	MaxViews     = 256 // different ones in each function, added up

	MaxVersion     = 64 // characters
	MaxDescription = 2_000
)

// The defaults and range of a store.
const (
	DefaultStoreSize    = 64 << 20
	DefaultStoreTimeout = time.Second

	day          = 24 * time.Hour
	minTTL       = time.Millisecond
	maxTTL       = 36_500 * day
	maxStoreSize = 1 << 40
)

// The range of a task's limits.
var (
	minLimits = Limits{Timeout: time.Millisecond, Memory: 1 << 20, MaxOutput: 1}
	maxLimits = Limits{Timeout: 7 * 24 * time.Hour, Memory: 1 << 40, MaxRequests: 10_000_000, MaxOutput: 1 << 40}
)

// DefaultLimits returns the limits of a task that states none.
func DefaultLimits(kind Kind, networked bool) Limits {
	l := Limits{Timeout: time.Second, Memory: 256 << 20, MaxOutput: 64 << 20}
	if networked {
		l.Timeout, l.MaxRequests = 10*time.Second, 1_000
	}
	if kind == VM {
		l.Timeout, l.Memory, l.MaxOutput = 10*time.Minute, 512<<20, 4<<30
		l.MaxRequests *= 100
	}
	return l
}
