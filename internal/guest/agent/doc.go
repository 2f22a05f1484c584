// Package agent is the init process of a VM, which runs one job.
//
// No security promise depends on it. The command may be root, and can replace it.
//
// A lasting job has no command. The agent then serves the host's calls until it is told to stop.
//
// A template is saved while the agent waits for its job, so whatever needs no
// job and no disk is done before then, and costs a run nothing.
//
// A machine with firmware, such as Hyper-V's, has no template. Its disks are
// SCSI disks, and its stream is a vsock.
package agent
