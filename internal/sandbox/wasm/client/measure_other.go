//go:build !linux

package client

import (
	"syscall"

	"example.com/cordon/internal/seal"
)

func attributes() *syscall.SysProcAttr { return nil }

// measure has nothing to read here, and the certificate says so.
func (*process) measure(*seal.ExecutorPlan, *seal.ExecutorEvidence) error { return nil }
