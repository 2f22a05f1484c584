//go:build !linux

package journal

// Only Linux tells a run in progress from one that was killed.
type marks struct{}

func (*marks) set(_, _ string) (unset func()) { return func() {} }

func marked(_, _ string) bool { return false }
