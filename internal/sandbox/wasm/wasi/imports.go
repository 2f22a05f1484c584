package wasi

import (
	"maps"
	"regexp"
	"strings"
)

// A Resource identifies a resource type, whichever interface names it. It is never 0.
type Resource uint32

const (
	errorType Resource = iota + 1
	pollableType
	inputStreamType
	outputStreamType
	fieldsType
	outgoingRequestType
	outgoingResponseType
	outgoingBodyType
	requestOptionsType
	futureResponseType
	incomingResponseType
	incomingBodyType
	futureTrailersType
	networkType

	// No function returns one of the rest.
	incomingRequestType
	responseOutparamType
	terminalInputType
	terminalOutputType
	descriptorType
	directoryStreamType
	addressStreamType
	tcpSocketType
	udpSocketType
	incomingDatagramsType
	outgoingDatagramsType
)

// resources needs no interface in its keys: WASI uses each name for one type.
var resources = map[string]Resource{
	"error": errorType, "io-error": errorType,
	"fields": fieldsType, "headers": fieldsType, "trailers": fieldsType,
	"pollable":                 pollableType,
	"input-stream":             inputStreamType,
	"output-stream":            outputStreamType,
	"outgoing-request":         outgoingRequestType,
	"outgoing-response":        outgoingResponseType,
	"outgoing-body":            outgoingBodyType,
	"request-options":          requestOptionsType,
	"future-incoming-response": futureResponseType,
	"incoming-response":        incomingResponseType,
	"incoming-body":            incomingBodyType,
	"future-trailers":          futureTrailersType,
	"network":                  networkType,
	"incoming-request":         incomingRequestType,
	"response-outparam":        responseOutparamType,
	"terminal-input":           terminalInputType,
	"terminal-output":          terminalOutputType,
	"descriptor":               descriptorType,
	"directory-entry-stream":   directoryStreamType,
	"resolve-address-stream":   addressStreamType,
	"tcp-socket":               tcpSocketType,
	"udp-socket":               udpSocketType,
	"incoming-datagram-stream": incomingDatagramsType,
	"outgoing-datagram-stream": outgoingDatagramsType,
}

// A Func is a host function.
type Func struct{ run function }

type (
	function func(*Host, args) Value
	table    map[string]function
)

// interfaces is everything that a component may import.
var interfaces = map[string]table{
	"wasi:io/error":   ioError,
	"wasi:io/poll":    ioPoll,
	"wasi:io/streams": ioStreams,

	"wasi:clocks/monotonic-clock": monotonicClock,
	"wasi:clocks/wall-clock":      wallClock,
	"wasi:clocks/timezone":        timezone,

	"wasi:random/random":        {"get-random-bytes": randomBytes, "get-random-u64": randomU64},
	"wasi:random/insecure":      {"get-insecure-random-bytes": randomBytes, "get-insecure-random-u64": randomU64},
	"wasi:random/insecure-seed": {"insecure-seed": randomSeed},

	"wasi:cli/environment":     environment,
	"wasi:cli/exit":            exit,
	"wasi:cli/stdin":           {"get-stdin": stdin},
	"wasi:cli/stdout":          {"get-stdout": stdout},
	"wasi:cli/stderr":          {"get-stderr": stdout},
	"wasi:cli/terminal-input":  {},
	"wasi:cli/terminal-output": {},
	"wasi:cli/terminal-stdin":  {"get-terminal-stdin": always(none())},
	"wasi:cli/terminal-stdout": {"get-terminal-stdout": always(none())},
	"wasi:cli/terminal-stderr": {"get-terminal-stderr": always(none())},

	"wasi:http/types":            join(httpFields, httpRequest, httpOptions, httpUpload, httpResponse, httpServer),
	"wasi:http/outgoing-handler": {"handle": handle},

	"wasi:filesystem/preopens": {"get-directories": always(list())},
	"wasi:filesystem/types":    filesystem,

	"wasi:sockets/network":           {"network-error-code": always(none())},
	"wasi:sockets/instance-network":  {"instance-network": instanceNetwork},
	"wasi:sockets/ip-name-lookup":    nameLookup,
	"wasi:sockets/tcp-create-socket": {"create-tcp-socket": accessDenied},
	"wasi:sockets/udp-create-socket": {"create-udp-socket": accessDenied},
	"wasi:sockets/tcp":               tcp,
	"wasi:sockets/udp":               udp,
}

var supported = regexp.MustCompile(`^0\.2\.[0-9]+$`)

// Interface returns an import's name without its version, such as
// "wasi:io/poll" for "wasi:io/poll@0.2.3", if it is one that we provide.
func Interface(imported string) (string, bool) {
	name, version, _ := strings.Cut(imported, "@")
	if interfaces[name] == nil || !supported.MatchString(version) {
		return "", false
	}
	return name, true
}

// LookupResource finds a resource that an interface defines, uses or aliases.
func LookupResource(iface, name string) (Resource, bool) {
	if interfaces[iface] == nil {
		return 0, false
	}
	r, ok := resources[name]
	return r, ok
}

// LookupFunc finds a function by its name in a binary, such as "[method]pollable.ready".
func LookupFunc(iface, name string) (Func, bool) {
	run, ok := interfaces[iface][name]
	return Func{run}, ok
}

func always(v Value) function { return func(*Host, args) Value { return v } }

// method adapts a function whose first argument is a handle to a T.
func method[T any](f func(self T, h *Host, a args) Value) function {
	return func(h *Host, a args) Value { return f(get[T](h, a.at(0)), h, a[1:]) }
}

func join(tables ...table) table {
	all := table{}
	for _, t := range tables {
		maps.Copy(all, t)
	}
	return all
}
