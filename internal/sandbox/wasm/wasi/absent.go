package wasi

import "strings"

// Toolchains import files, sockets and HTTP serving whether or not a task uses
// them. They link, but no function hands out a descriptor, socket or request.

var accessDenied = always(failed(Value{Kind: Enum, Text: "access-denied"}))

func instanceNetwork(h *Host, _ args) Value { return h.own(networkType, struct{}{}) }

var filesystem = join(
	table{"filesystem-error-code": always(none())},
	unreachable("directory-entry-stream", "read-directory-entry"),
	unreachable("descriptor", `read-via-stream write-via-stream append-via-stream advise sync-data get-flags
		get-type set-size set-times read write read-directory sync create-directory-at stat stat-at set-times-at
		link-at open-at readlink-at remove-directory-at rename-at symlink-at unlink-file-at is-same-object
		metadata-hash metadata-hash-at`),
)

var nameLookup = join(
	table{"resolve-addresses": accessDenied},
	unreachable("resolve-address-stream", "resolve-next-address subscribe"),
)

const socketMethods = `start-bind finish-bind local-address remote-address address-family subscribe
	receive-buffer-size set-receive-buffer-size send-buffer-size set-send-buffer-size `

var tcp = unreachable("tcp-socket", socketMethods+`start-connect finish-connect start-listen finish-listen
	accept is-listening set-listen-backlog-size keep-alive-enabled set-keep-alive-enabled keep-alive-idle-time
	set-keep-alive-idle-time keep-alive-interval set-keep-alive-interval keep-alive-count set-keep-alive-count
	hop-limit set-hop-limit shutdown`)

var udp = join(
	unreachable("udp-socket", socketMethods+"stream unicast-hop-limit set-unicast-hop-limit"),
	unreachable("incoming-datagram-stream", "receive subscribe"),
	unreachable("outgoing-datagram-stream", "check-send send subscribe"),
)

var httpServer = join(
	table{"[static]response-outparam.set": noHandle},
	unreachable("response-outparam", "send-informational"),
	unreachable("incoming-request", "method path-with-query scheme authority headers consume"),
)

// unreachable lists the methods of a resource that no task can hold.
func unreachable(resource, methods string) table {
	t := table{}
	for name := range strings.FieldsSeq(methods) {
		t["[method]"+resource+"."+name] = noHandle
	}
	return t
}

func noHandle(*Host, args) Value { panic(wrongType) }
