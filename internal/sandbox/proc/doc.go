// Package proc reads what Linux's /proc says of a process, as evidence for the
// seal. Whatever it cannot read or parse is an error.
package proc
