package wire

// An Op is an operation of the import cordon.http(op, handle, ptr, size).
// Only OpWait blocks. Package task has its own copy of these numbers.
type Op int64

// The operations. Those up to OpWrite send the buffer; the rest fill it.
const (
	OpOpen     Op = iota + 1 // start the Request in the buffer; returns a handle
	OpWrite                  // add to the request's body, or end it with size 0
	OpResponse               // get the Response; returns its size
	OpRead                   // read the response's body; 0 at its end
	OpError                  // get the text of the last Denied or Failed
	OpClose                  // abandon the request and free its handle
	OpWait                   // wait for any request's progress, at most handle ms
)

// The results of an operation, other than a handle or a size.
const (
	Again  = -1 // not yet: wait and repeat it
	Denied = -2 // the contract does not allow the request
	Failed = -3
)

// A Request is the head of a request, as JSON.
type Request struct {
	Method string              `json:"method"`
	URL    string              `json:"url"`
	Header map[string][]string `json:"header"`
	Length int64               `json:"length"` // of the body: 0 for none, -1 if unknown
}

// A Response is the head of a response, as JSON.
type Response struct {
	Status int                 `json:"status"`
	Header map[string][]string `json:"header"`
	Length int64               `json:"length"`
}

// PackHTTP makes the frame for an operation on the guest's buffer.
func PackHTTP(op Op, handle uint32, buf []byte) Frame {
	buf = buf[:min(len(buf), MaxData)]
	f := Frame{Kind: HTTP, A: int64(op), B: int64(handle)<<32 | int64(len(buf))}
	if op <= OpWrite {
		f.Data = buf
	}
	return f
}

// UnpackHTTP returns an HTTP frame's operation, handle and buffer size.
func UnpackHTTP(f Frame) (op Op, handle uint32, size int) {
	return Op(f.A), uint32(f.B >> 32), int(min(uint32(f.B), MaxData))
}
