//go:build unix

package client

import "syscall"

const sigStop, sigCont = syscall.SIGSTOP, syscall.SIGCONT
