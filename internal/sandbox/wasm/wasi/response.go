package wasi

import "errors"

// A claim is a resource's hold on an exchange. It passes from the future to the
// response, its body and its trailers, and dropping the holder ends the request.
type claim struct {
	x      *exchange
	passed bool
}

func (c *claim) pass() claim {
	c.passed = true
	return claim{x: c.x}
}

func (c *claim) drop() {
	if !c.passed {
		c.x.abandon()
	}
}

type (
	future   struct{ claim }
	response struct{ claim }
	download struct {
		claim
		streaming bool
	}
	trailers struct {
		claim
		taken bool
	}
)

func (f *future) drop() {
	if f.claim.drop(); !f.passed && f.x.headers != nil {
		f.x.headers.drop()
	}
}

func (r *response) drop() {
	r.claim.drop()
	r.x.headers.drop()
}

var httpResponse = table{
	"[method]future-incoming-response.subscribe": method(func(f *future, h *Host, _ args) Value {
		return h.subscribe(f.x.answered)
	}),
	"[method]future-incoming-response.get": method(func(f *future, h *Host, _ args) Value {
		switch h.pump(); {
		case f.passed:
			return some(failed())
		case !f.x.answered():
			return none()
		case f.x.headers == nil:
			f.passed = true
			return some(ok(failed(f.x.err.code)))
		}
		return some(ok(ok(h.own(incomingResponseType, &response{f.pass()}))))
	}),

	"[method]incoming-response.status": method(func(r *response, _ *Host, _ args) Value {
		return Value{Kind: U16, Num: uint64(r.x.status)}
	}),
	"[method]incoming-response.headers": method(func(r *response, _ *Host, _ args) Value { return r.x.headers.view() }),
	"[method]incoming-response.consume": method(func(r *response, h *Host, _ args) Value {
		if r.passed {
			return failed()
		}
		return ok(h.own(incomingBodyType, &download{claim: r.pass()}))
	}),

	"[method]incoming-body.stream": method(func(d *download, h *Host, _ args) Value {
		if d.streaming {
			return failed()
		}
		d.streaming = true
		return ok(h.own(inputStreamType, &input{source: d.x}))
	}),
	"[static]incoming-body.finish": func(h *Host, a args) Value {
		return h.own(futureTrailersType, &trailers{claim: take[*download](h, a.at(0)).pass()})
	},

	// The wire carries no trailers, so these tell only whether the body was whole.
	"[method]future-trailers.subscribe": method(func(t *trailers, h *Host, _ args) Value { return h.subscribe(t.x.drained) }),
	"[method]future-trailers.get": method(func(t *trailers, h *Host, _ args) Value {
		switch h.pump(); {
		case t.taken:
			return some(failed())
		case !t.x.drained():
			return none()
		}
		if t.taken = true; t.x.err != nil {
			return some(ok(failed(t.x.err.code)))
		}
		return some(ok(ok(none())))
	}),

	"http-error-code": method(func(err error, _ *Host, _ args) Value {
		if e, ok := errors.AsType[*httpError](err); ok {
			return some(e.code)
		}
		return none()
	}),
}
