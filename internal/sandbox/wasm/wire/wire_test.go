package wire

import (
	"bytes"
	"testing"
)

const golden = "\x07" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "\xff\xff\xff\xff\xff\xff\xff\xff" + "\x02\x00\x00\x00" + "{}"

func TestEncoding(t *testing.T) {
	var b bytes.Buffer
	if err := NewConn(nil, &b).Send(Frame{Call, 1, -1, []byte("{}")}); err != nil || b.String() != golden {
		t.Errorf("got %q, %v; a new encoding needs a new Version", &b, err)
	}
}

func TestLargeFrameIsRefused(t *testing.T) {
	header := []byte(golden[:17] + "\x01\x00\x01\x00")
	c := NewConn(bytes.NewReader(append(header, make([]byte, MaxData+1)...)), new(bytes.Buffer))
	if _, err := c.Receive(); err == nil {
		t.Error("received")
	}
	if c.Send(Frame{Data: make([]byte, MaxData+1)}) == nil {
		t.Error("sent")
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte(golden + golden[:22]))
	f.Add(bytes.Repeat([]byte{0xff}, 30))
	f.Fuzz(func(t *testing.T, data []byte) {
		var again bytes.Buffer
		c := NewConn(bytes.NewReader(data), &again)
		for frame, err := c.Receive(); err == nil; frame, err = c.Receive() {
			if err := c.Send(frame); err != nil || !bytes.HasPrefix(data, again.Bytes()) {
				t.Fatalf("%v encodes to other bytes: %v", frame, err)
			}
		}
	})
}
