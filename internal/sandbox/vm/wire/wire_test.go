package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

var sample = Job{
	Time: time.Unix(1_800_000_000, 5), Seed: [32]byte{1, 31: 2}, Stream: true, Collect: true, OutSize: 1 << 30, Grace: time.Second, Salvage: 1 << 29,
	User: "ada:100", Dir: "/work", Command: []string{"sh", "", "\xff"}, Env: []string{"A=1"}, Data: []string{"set"},
	Work: true, SaveRoot: true, Egress: true, Size: Size{80, 24}, Tunnel: []byte("a\x00b"),
	Marks: []Mark{{Block, 7}, {1 << 33, 1 << 31}},
}

func TestJobGolden(t *testing.T) {
	disk, err := sample.Encode()
	if err != nil {
		t.Fatal(err)
	}
	golden, err := os.ReadFile("testdata/job.hex")
	if got := hex.EncodeToString(bytes.TrimRight(disk, "\x00")); err != nil || got != strings.TrimSpace(string(golden)) || len(disk) != Block {
		t.Errorf("the format changed, so its version must (%v):\n%s", err, got)
	}
	if job, err := DecodeJob(disk); err != nil || !reflect.DeepEqual(*job, sample) {
		t.Errorf("got %+v, %v", job, err)
	}
}

func FuzzJob(f *testing.F) {
	disk, _ := sample.Encode()
	f.Add(bytes.TrimRight(disk, "\x00"))
	f.Fuzz(func(t *testing.T, b []byte) {
		job, err := DecodeJob(append(b, make([]byte, -len(b)&(Block-1))...))
		if err != nil {
			return
		}
		disk, err := job.Encode()
		if again, _ := DecodeJob(disk); err != nil || !reflect.DeepEqual(job, again) {
			t.Fatalf("%+v became %+v (%v)", job, again, err)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(AppendMessage(AppendMessage(nil, Stdout, []byte("hi")), Exit, Status{Exit: 3, DiskFull: true, Failure: "why"}.Encode()))
	f.Add([]byte("x\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		var again []byte
		for r := NewReader(bytes.NewReader(b)); ; {
			kind, body, err := r.Next()
			if err != nil {
				break
			}
			if status, err := DecodeStatus(body); err == nil {
				body = status.Encode()
			}
			again = AppendMessage(again, kind, body)
		}
		if !bytes.HasPrefix(b, again) {
			t.Fatalf("%q was read as %q", b, again)
		}
	})
}

func frame(kind byte, flags uint16, channel, length uint32) []byte {
	be := binary.BigEndian
	return be.AppendUint32(be.AppendUint32(be.AppendUint16([]byte{0, kind}, flags), channel), length)
}

// A replay is a guest that sends fixed bytes, and ignores what it is sent.
type replay struct{ io.Reader }

func (replay) Write(p []byte) (int, error) { return len(p), nil }
func (replay) Close() error                { return nil }

func TestGuard(t *testing.T) {
	good := append(frame(frameData, 0, 1, 2), "hi"...)
	for name, bad := range map[string][]byte{
		"ping":          frame(2, flagOpen, 1, 0),
		"go away":       frame(3, 0, 1, 0),
		"new channel":   frame(frameWindow, flagOpen, 1, 0),
		"other channel": frame(frameData, 0, 2, 0),
		"later channel": frame(frameData, 0, 5, 0),
		"huge":          frame(frameData, 0, 1, window+1),
		"garbage":       []byte("garbage garbage"),
	} {
		got, err := io.ReadAll(&guard{in: bufio.NewReader(io.MultiReader(bytes.NewReader(good), bytes.NewReader(bad)))})
		if !bytes.Equal(got, good) || !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: let through %q, then %v", name, got, err)
		}
	}
}

// Whatever a guest sends, the host's session ends with it and invents nothing.
func FuzzHost(f *testing.F) {
	f.Add(append(frame(frameData, 2, 1, 2), "hi"...))
	f.Add(append(frame(frameWindow, 4, 3, window), frame(frameData, 8, 1, 9)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		opened := make(chan struct{})
		s, err := Host(replay{io.MultiReader(after(opened), bytes.NewReader(b))})
		close(opened)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if got, _ := io.ReadAll(s.Messages); len(got) > max(0, len(b)-frameHeader) {
			t.Fatalf("%q was read as %q", b, got)
		}
	})
}

// after is an empty reader, which ends once it is closed.
type after chan struct{}

func (a after) Read([]byte) (int, error) {
	<-a
	return 0, io.EOF
}
