package wire

import (
	"bytes"
	"encoding/hex"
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
