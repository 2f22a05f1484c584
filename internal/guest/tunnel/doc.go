// Package tunnel gives a guest with no network adapter names and connections.
//
// It answers DNS with a loopback address for each name, takes every TCP
// connection to such an address, and hands it to the host with that name. It
// decides nothing: a guest that removes or imitates it meets the same checks on the host.
//
// It is part of the agent, whose size every run pays for, so it links neither
// net/http nor crypto/tls.
package tunnel
