//go:build !amd64 || !(linux || windows)

package host

var local Platform
