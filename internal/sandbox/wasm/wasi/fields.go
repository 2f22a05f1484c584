package wasi

import (
	"slices"
	"strings"

	"example.com/cordon/internal/text"
)

const (
	maxFields     = 64 << 10 // bytes in one set of headers that a task makes
	fieldOverhead = 32       // counted for each, as HTTP/2 does
)

type field struct{ name, value string }

func named(name string) func(field) bool {
	return func(f field) bool { return strings.EqualFold(f.name, name) }
}

// fields are headers or trailers, in order.
type fields struct {
	h         *Host
	entries   []field // never changed in place, so copies share them
	size      int
	immutable bool
}

func (h *Host) newFields(entries []field, immutable bool) *fields {
	f := &fields{h: h, immutable: immutable}
	f.replace(entries)
	return f
}

func (f *fields) replace(entries []field) {
	size := 0
	for _, e := range entries {
		size += len(e.name) + len(e.value) + fieldOverhead
	}
	f.h.hold(size - f.size)
	f.entries, f.size = entries, size
}

func (f *fields) drop() { f.replace(nil) }

// view returns a handle to an immutable copy.
func (f *fields) view() Value { return f.h.own(fieldsType, f.h.newFields(f.entries, true)) }

func (f *fields) values(name string) (values []string) {
	for _, e := range f.entries {
		if strings.EqualFold(e.name, name) {
			values = append(values, e.value)
		}
	}
	return values
}

// edit removes fields by name, and adds others. It returns a result<_, header-error>.
func (f *fields) edit(remove []string, add []field) Value {
	if f.immutable {
		return failed(variant("immutable"))
	}
	entries := slices.Clone(f.entries)
	for _, name := range remove {
		if !isToken(name) {
			return failed(variant("invalid-syntax"))
		}
		entries = slices.DeleteFunc(entries, named(name))
	}
	for _, e := range add {
		if !isToken(e.name) || strings.ContainsFunc(e.value, func(r rune) bool { return isControl(r) && r != '\t' }) {
			return failed(variant("invalid-syntax"))
		}
		if slices.ContainsFunc(forbidden, func(name string) bool { return named(name)(e) }) {
			return failed(variant("forbidden"))
		}
	}
	if f.replace(slices.Concat(entries, add)); f.size > maxFields {
		panic(trapf(ErrCapped, "it made HTTP headers larger than %s", text.Size(maxFields)))
	}
	return ok()
}

// forbidden fields describe a connection, which is not the task's. This only
// tells the task early: package egress decides what is sent.
var forbidden = []string{
	"connection", "host", "http2-settings", "keep-alive", "proxy-authenticate",
	"proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade",
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

var httpFields = table{
	"[constructor]fields": func(h *Host, _ args) Value { return h.own(fieldsType, h.newFields(nil, false)) },
	"[static]fields.from-list": func(h *Host, a args) Value {
		var add []field
		for _, item := range a.at(0).list() {
			pair := args(item.as(Tuple).Items)
			add = append(add, field{pair.at(0).string(), string(pair.at(1).bytes())})
		}
		f := h.newFields(nil, false)
		if result := f.edit(nil, add); result.Num == 0 {
			return result
		}
		return ok(h.own(fieldsType, f))
	},
	"[method]fields.get": method(func(f *fields, _ *Host, a args) Value {
		var values []Value
		for _, v := range f.values(a.at(0).string()) {
			values = append(values, octets([]byte(v)))
		}
		return list(values...)
	}),
	"[method]fields.has": method(func(f *fields, _ *Host, a args) Value {
		return boolean(slices.ContainsFunc(f.entries, named(a.at(0).string())))
	}),
	"[method]fields.set": method(func(f *fields, _ *Host, a args) Value {
		name := a.at(0).string()
		var add []field
		for _, v := range a.at(1).list() {
			add = append(add, field{name, string(v.bytes())})
		}
		return f.edit([]string{name}, add)
	}),
	"[method]fields.delete": method(func(f *fields, _ *Host, a args) Value {
		return f.edit([]string{a.at(0).string()}, nil)
	}),
	"[method]fields.append": method(func(f *fields, _ *Host, a args) Value {
		return f.edit(nil, []field{{a.at(0).string(), string(a.at(1).bytes())}})
	}),
	"[method]fields.entries": method(func(f *fields, _ *Host, _ args) Value {
		var pairs []Value
		for _, e := range f.entries {
			pairs = append(pairs, tuple(str(e.name), octets([]byte(e.value))))
		}
		return list(pairs...)
	}),
	"[method]fields.clone": method(func(f *fields, h *Host, _ args) Value {
		return h.own(fieldsType, h.newFields(f.entries, false))
	}),
}
