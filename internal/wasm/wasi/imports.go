package wasi

// A Resource identifies a resource type, whichever interface names it. It is never 0.
type Resource uint32

// A Func is a host function.
type Func struct {
	run func(*Host, args) Value
}

// Interface returns an import's name without its version, such as
// "wasi:io/poll" for "wasi:io/poll@0.2.3", if it is one that we provide.
func Interface(imported string) (string, bool) { return "", false }

// LookupResource finds a resource that an interface defines, uses or aliases.
func LookupResource(iface, name string) (Resource, bool) { return 0, false }

// LookupFunc finds a function by its name in a binary, such as "[method]pollable.ready".
func LookupFunc(iface, name string) (Func, bool) { return Func{}, false }
