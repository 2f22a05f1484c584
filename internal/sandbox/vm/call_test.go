package vm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// answering returns a call whose guest reads the job, sends these messages, and then nothing.
func answering(messages ...[]byte) io.ReadWriteCloser {
	ours, theirs := net.Pipe()
	go func() {
		if _, err := wire.ReadJob(theirs); err == nil {
			says(bytes.Join(messages, nil))(theirs)
		}
	}()
	return ours
}

func message(kind wire.Kind, body string) []byte { return wire.AppendMessage(nil, kind, []byte(body)) }

func exits(s wire.Status) []byte { return message(wire.Exit, string(s.Encode())) }

// framed is a message with a file of each name, changed by edit.
func framed(t *testing.T, section string, edit *strings.Replacer, names ...string) []byte {
	var out bytes.Buffer
	w := frame.NewWriter(&out, 1<<20)
	for _, name := range names {
		if err := w.Add(frame.Record{Kind: frame.File, Section: section, Name: name, Size: 2}, strings.NewReader("hi")); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(frame.End{}); err != nil {
		t.Fatal(err)
	}
	return message(wire.Stdout, edit.Replace(out.String()))
}

func TestACallToABadGuestEnds(t *testing.T) {
	started := message(wire.Started, "1234")
	for want, messages := range map[string][][]byte{
		"time limit":            nil,
		"did not answer":        nil,
		"unknown message":       {started, started},
		"malformed exit status": {message(wire.Exit, "")},
		`in the sandbox: \x1b`:  {exits(wire.Status{Failure: "\x1b[2J"})},
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := time.Hour
			if want == "time limit" {
				limit = time.Second
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			if _, err := Call(ctx, answering(messages...), Job{}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestGetBelievesNothing(t *testing.T) {
	same, done := strings.NewReplacer(), exits(wire.Status{})
	honest := framed(t, frame.Lone, same, "its-own-name")
	for name, messages := range map[string][][]byte{
		"honest":          {honest, done},
		"two files":       {framed(t, frame.Lone, same, "a", "b"), done},
		"a way out":       {framed(t, frame.Lone, strings.NewReplacer("xx_xx_", "../../"), "xx_xx_a"), done},
		"another section": {framed(t, frame.Work, same, "a"), done},
		"cut short":       {message(wire.Stdout, string(honest[3:len(honest)/2])), done},
		"no frames":       {done},
		"endless":         {bytes.Repeat(message(wire.Stdout, strings.Repeat("x", wire.MaxBody)), framing/wire.MaxBody+2)},
	} {
		top := t.TempDir()
		job := Job{Scratch: filepath.Join(top, "scratch"), MaxOutput: 1 << 15}
		if err := os.Mkdir(job.Scratch, 0o700); err != nil {
			t.Fatal(err)
		}
		path, err := Get(t.Context(), answering(messages...), job, "/a", "ours")
		content, _ := os.ReadFile(path)
		if name == "honest" && (err != nil || filepath.Base(path) != "ours" || string(content) != "hi") || name != "honest" && err == nil {
			t.Errorf("%s: got %q in %q, and %v", name, content, path, err)
		}
		if beside, _ := fs.Glob(os.DirFS(top), "*"); len(beside) != 1 {
			t.Errorf("%s: wrote %q", name, beside)
		}
	}
}

func TestEntriesBelievesNothing(t *testing.T) {
	entry := wire.Entry{Path: "/a\n\xff", Mode: fs.ModeSymlink | 0o777, Size: 1, Modified: time.Unix(-5, 6).UTC(), Owner: "o", Group: "g", Link: "b"}
	one, done := string(entry.Encode()), exits(wire.Status{})
	if got, err := Entries(t.Context(), answering(message(wire.Stdout, one), done), Job{}); err != nil || len(got) != 1 || got[0] != entry {
		t.Errorf("got %v and %v, want %v", got, err, entry)
	}
	for _, c := range []struct {
		want string
		says []byte
	}{
		{"malformed", message(wire.Stdout, one[:len(one)-1])},
		{"malformed", message(wire.Stdout, one[1:])},
		{"malformed", message(wire.Stdout, strings.Replace(one, "\x001\x00", "\x00-1\x00", 1))},
		{"smaller folder", bytes.Repeat(message(wire.Stdout, strings.Repeat(one, 1000)), maxEntries/1000+1)},
		{"smaller folder", bytes.Repeat(message(wire.Stdout, strings.Repeat("x", wire.MaxBody)), maxListing/wire.MaxBody+1)},
	} {
		if _, err := Entries(t.Context(), answering(c.says, done), Job{}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestChangesAnswersOnlyForNamesThatFit(t *testing.T) {
	ours, theirs := net.Pipe()
	verdicts, last := make([]byte, 3), framed(t, frame.Work, strings.NewReplacer(), "a")
	go func() {
		_, _ = wire.ReadJob(theirs)
		guest := link.Guest(theirs)
		for i, folder := range []string{"build", "src", strings.Repeat("a/", 30000) + "build"} {
			_, _ = guest.Messages.Write(message(wire.Stderr, folder))
			_, _ = guest.Stdin.Read(verdicts[i : i+1])
		}
		_, _ = guest.Messages.Write(append(last, exits(wire.Status{})...))
	}()
	dir := t.TempDir()
	job := Job{Scratch: dir, WorkOut: filepath.Join(dir, "work"), GitOut: filepath.Join(dir, "git"), MaxOutput: 1 << 20}
	_, err := Changes(t.Context(), ours, job, func(folder string) bool { return strings.HasSuffix(folder, "build") })
	if content, _ := os.ReadFile(filepath.Join(job.WorkOut, "a")); err != nil || string(content) != "hi" || string(verdicts) != "\x01\x00\x00" {
		t.Errorf("got %q and %v, after answering %v", content, err, verdicts)
	}
}

func TestAGuestCannotHoldUpAFork(t *testing.T) {
	for want, c := range map[string]struct {
		says   []byte
		copied bool
	}{
		"did not freeze": {exits(wire.Status{}), false},
		"did not hold":   {message(wire.Started, "1234"), false},
		"did not let go": {message(wire.Stdout, "\x00"), true},
	} {
		synctest.Test(t, func(t *testing.T) {
			copied := false
			err := Frozen(t.Context(), answering(c.says), func() error { copied = true; return nil })
			if !strings.Contains(fmt.Sprint(err), want) || copied != c.copied {
				t.Errorf("got %v, and copied is %v; want %q", err, copied, want)
			}
			time.Sleep(time.Minute) // for the link to close
		})
	}
}
