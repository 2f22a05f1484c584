// Package hosts has only tests. They use Cordon as a newcomer who is not root
// would, on other distributions and under KVM. TestFull* run in make test-full,
// and TestHost* in make test-hosts.
package hosts
