package wasi

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// A message is what an outgoing request and an outgoing response have in common.
type message struct {
	headers *fields
	body    *upload // once the task has asked for it
}

func (m *message) view(*Host, args) Value { return m.headers.view() }

func (m *message) openBody(h *Host, _ args) Value {
	if m.body != nil {
		return failed()
	}
	m.body = &upload{h: h, declared: m.length()}
	return ok(h.own(outgoingBodyType, m.body))
}

// length is the Content-Length, or -1.
func (m *message) length() int64 {
	n, err := strconv.ParseUint(strings.Join(m.headers.values("content-length"), ","), 10, 63)
	if err != nil {
		return -1
	}
	return int64(n)
}

func (m *message) drop() {
	m.headers.drop()
	if m.body != nil {
		m.body.discard()
	}
}

// A request is an outgoing-request. An empty string is a part that is not set.
type request struct {
	message
	method, scheme, authority, path string
}

func (r *request) set(part *string, s string, valid bool) Value {
	if !valid {
		return failed()
	}
	r.headers.h.hold(len(s) - len(*part))
	*part = s
	return ok()
}

func (r *request) drop() {
	r.headers.h.hold(-len(r.method) - len(r.scheme) - len(r.authority) - len(r.path))
	r.message.drop()
}

// A reply is an outgoing-response. There is nowhere to send one, but JavaScript's Response makes them.
type reply struct {
	message
	status uint64
}

var methods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}

// other returns the payload of the case other(string), if that is v's case.
func other(v Value) (string, bool) {
	if v.as(Variant).Text != "other" {
		return "", false
	}
	return args(v.Items).at(0).string(), true
}

func optional(s string) Value {
	if s == "" {
		return none()
	}
	return some(str(s))
}

// urlPart reads an option<string>, which is valid without spaces, controls and delimiters.
func urlPart(v Value, delimiters string) (s string, valid bool) {
	if v, ok := v.option(); ok {
		s = v.string()
	}
	return s, !strings.ContainsFunc(s, isControl) && !strings.ContainsAny(s, " "+delimiters)
}

var httpRequest = table{
	"[constructor]outgoing-request": func(h *Host, a args) Value {
		return h.own(outgoingRequestType, &request{message: message{headers: take[*fields](h, a.at(0))}})
	},
	"[method]outgoing-request.body":    method((*request).openBody),
	"[method]outgoing-request.headers": method((*request).view),
	"[method]outgoing-request.method": method(func(r *request, _ *Host, _ args) Value {
		if name := cmp.Or(r.method, "GET"); slices.Contains(methods, name) {
			return variant(strings.ToLower(name))
		}
		return variant("other", str(r.method))
	}),
	"[method]outgoing-request.set-method": method(func(r *request, _ *Host, a args) Value {
		name, isOther := other(a.at(0))
		if !isOther {
			name = strings.ToUpper(a.at(0).Text)
		}
		return r.set(&r.method, name, isToken(name))
	}),
	"[method]outgoing-request.scheme": method(func(r *request, _ *Host, _ args) Value {
		switch r.scheme {
		case "":
			return none()
		case "http", "https":
			return some(variant(strings.ToUpper(r.scheme)))
		}
		return some(variant("other", str(r.scheme)))
	}),
	"[method]outgoing-request.set-scheme": method(func(r *request, _ *Host, a args) Value {
		v, given := a.at(0).option()
		if !given {
			return r.set(&r.scheme, "", true)
		}
		name, _ := other(v)
		name = strings.ToLower(cmp.Or(name, v.Text))
		return r.set(&r.scheme, name, strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789+-.") == "")
	}),
	"[method]outgoing-request.authority": method(func(r *request, _ *Host, _ args) Value { return optional(r.authority) }),
	"[method]outgoing-request.set-authority": method(func(r *request, _ *Host, a args) Value {
		s, valid := urlPart(a.at(0), `/\?#`)
		return r.set(&r.authority, s, valid)
	}),
	"[method]outgoing-request.path-with-query": method(func(r *request, _ *Host, _ args) Value { return optional(r.path) }),
	"[method]outgoing-request.set-path-with-query": method(func(r *request, _ *Host, a args) Value {
		s, valid := urlPart(a.at(0), "")
		return r.set(&r.path, s, valid)
	}),

	"[constructor]outgoing-response": func(h *Host, a args) Value {
		return h.own(outgoingResponseType, &reply{message{headers: take[*fields](h, a.at(0))}, 200})
	},
	"[method]outgoing-response.body":        method((*reply).openBody),
	"[method]outgoing-response.headers":     method((*reply).view),
	"[method]outgoing-response.status-code": method(func(r *reply, _ *Host, _ args) Value { return Value{Kind: U16, Num: r.status} }),
	"[method]outgoing-response.set-status-code": method(func(r *reply, _ *Host, a args) Value {
		status := a.at(0).as(U16).Num
		if status < 100 || status > 999 {
			return failed()
		}
		r.status = status
		return ok()
	}),
}

// options are request-options. Nil is no timeout.
type options struct{ connect, firstByte, betweenBytes *time.Duration }

var httpOptions = join(
	table{"[constructor]request-options": func(h *Host, _ args) Value { return h.own(requestOptionsType, &options{}) }},
	timeout("connect", func(o *options) **time.Duration { return &o.connect }),
	timeout("first-byte", func(o *options) **time.Duration { return &o.firstByte }),
	timeout("between-bytes", func(o *options) **time.Duration { return &o.betweenBytes }),
)

func timeout(name string, field func(*options) **time.Duration) table {
	return table{
		"[method]request-options." + name + "-timeout": method(func(o *options, _ *Host, _ args) Value {
			if d := *field(o); d != nil {
				return some(u64(uint64(*d)))
			}
			return none()
		}),
		"[method]request-options.set-" + name + "-timeout": method(func(o *options, _ *Host, a args) Value {
			*field(o) = nil
			if v, given := a.at(0).option(); given {
				*field(o) = new(duration(v))
			}
			return ok()
		}),
	}
}

// handle sends a request. A denial, like any failure after this point, comes through the future.
func handle(h *Host, a args) Value {
	r := take[*request](h, a.at(0))
	defer r.drop()
	x := &exchange{h: h, heard: h.now()}
	if v, given := a.at(1).option(); given {
		x.options = *take[*options](h, v)
	}
	if r.authority == "" {
		return failed(variant("HTTP-request-URI-invalid"))
	}
	head := wire.Request{
		Method: cmp.Or(r.method, "GET"),
		URL:    cmp.Or(r.scheme, "https") + "://" + r.authority + "/" + strings.TrimPrefix(r.path, "/"),
		Header: map[string][]string{},
	}
	for _, f := range r.headers.entries {
		if !utf8.ValidString(f.value) { // JSON would change it
			return failed(internalError("the header " + f.name + " is not UTF-8; percent-encode it").code)
		}
		name := strings.ToLower(f.name)
		head.Header[name] = append(head.Header[name], f.value)
	}
	if r.body != nil {
		if r.body.broken {
			return failed(errUnfinished.code)
		}
		head.Length = r.body.length()
	}
	data, err := json.Marshal(head)
	if err != nil || len(data) > wire.MaxData {
		return failed(variant("HTTP-request-header-section-size", none()))
	}
	if head.Length != 0 {
		x.upload, r.body.exchange, r.body = r.body, x, nil
	}
	x.start(data)
	return ok(h.own(futureResponseType, &future{claim{x: x}}))
}
