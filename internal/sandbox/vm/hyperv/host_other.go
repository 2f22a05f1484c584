//go:build !windows || !amd64

package hyperv

// Local returns nil: only Windows on amd64 has a Hyper-V that can boot the guest.
func Local() *Host { return nil }
