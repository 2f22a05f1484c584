//go:build !linux

package exec

// Nothing confines the process here, and its certificate says so.
func confine(uint64) (int, error) { return 0, nil }

func conceal() error { return nil }
