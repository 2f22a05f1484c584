// Package journal is the caller's hash-chained log of runs and endorsements.
//
// Each line of log.jsonl is {"hash":H,"entry":E}, where H is the digest of E's
// bytes, and E names the hash of the line before. The file head has the length
// and last hash of the log, so that cutting its end shows too. The chain has no
// key: it finds an edit, but not one by someone who computes every later hash again.
package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/store"
)

// Version is the version of an entry.
const Version = 1

// An Entry is one event.
type Entry struct {
	Version  int              `json:"version"`
	Previous digest.Digest    `json:"previous"` // "" in the first
	Time     time.Time        `json:"time"`
	Event    string           `json:"event"` // Begin, "run", TurnedAway, or what happened to an endorsement or a sandbox
	Contract string           `json:"contract"`
	Identity digest.Digest    `json:"identity"`
	Receipt  *receipt.Receipt `json:"receipt,omitempty"`
	Sandbox  string           `json:"sandbox,omitempty"`
	Run      string           `json:"run,omitempty"`  // that has started
	Host     string           `json:"host,omitempty"` // that was allowed or denied
	Ref      string           `json:"ref,omitempty"`  // the caller's own
	// Intent is in a run's first entry, and has the host in an Allow.
	Intent *Intent `json:"intent,omitempty"`
}

// A run's first entry is Begin. Its last is "run", with a receipt, or TurnedAway if it reached no step.
const (
	Begin      = "begin"
	TurnedAway = "turned-away"
)

// The events of a sandbox. Start stands for Begin, and when it stops, its run has a receipt like any other.
const (
	Start = "start"
	Allow = "allow"
	Deny  = "deny"
)

// A Journal is the log in a state folder.
type Journal struct {
	path, headPath string
	amending       sync.Mutex
	queue          queue
	marks          marks
}

// journals has the Journal of each folder, so that all of a process's entries go through one queue.
var journals sync.Map

// Open returns the log in home. It touches no file.
func Open(home string) *Journal {
	j, _ := journals.LoadOrStore(home, &Journal{path: filepath.Join(home, "log", "log.jsonl"), headPath: filepath.Join(home, "log", "head")})
	return j.(*Journal)
}

// A head is a place in the chain: after this many bytes, whose last line has this hash.
type head struct {
	size int64
	hash digest.Digest
}

// headForm has a fixed width, so that one small write in place replaces it whole.
const headForm = "%20d %71s\n"

// readHead returns the zero head if there is none to read, which is true only of an empty log.
func (j *Journal) readHead() (h head) {
	data, _ := os.ReadFile(j.headPath)
	if _, err := fmt.Sscan(string(data), &h.size, &h.hash); err != nil || h.size < 0 {
		return head{}
	}
	return h
}

func appendLine(to []byte, hash digest.Digest, entry []byte) []byte {
	return fmt.Appendf(to, `{"hash":"%s","entry":%s}`+"\n", hash, entry)
}

// decodeLine accepts only what appendLine writes.
func decodeLine(line []byte) (e Entry, hash digest.Digest, err error) {
	_, entry, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("}\n")), []byte(`,"entry":`))
	if hash = digest.Of(entry); !bytes.Equal(line, appendLine(nil, hash, entry)) || json.Unmarshal(entry, &e) != nil {
		return e, "", errors.New("it does not match its hash")
	}
	return e, hash, nil
}

// lines visits the whole lines of r. What follows the last is from a crash in mid-write.
func lines(r io.Reader, visit func(line []byte) error) error {
	for buffered := bufio.NewReader(r); ; {
		line, err := buffered.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return err
		}
	}
}

// Check fails if Append could not open its files. It adds no entry and takes no lock.
func (j *Journal) Check() error {
	if err := store.MkdirAll(filepath.Dir(j.path)); err != nil {
		return err
	}
	for _, path := range []string{j.path, j.headPath, j.path + ".lock", j.headPath + ".lock"} {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		f.Close()
	}
	return nil
}

// Read visits every entry that is sound in itself, oldest first, and returns the
// last hash. The error, of class fault.ErrRefused, names the first break in the chain.
func (j *Journal) Read(visit func(Entry)) (digest.Digest, error) {
	want := j.readHead() // before the log, which only grows
	var at head
	var broken error
	number, reached := 0, want == at
	log, err := os.Open(j.path)
	if err == nil {
		defer log.Close()
		err = lines(log, func(line []byte) error {
			e, hash, err := decodeLine(line)
			if number++; err == nil {
				visit(e)
				if e.Previous != at.hash {
					err = errors.New("it does not follow from the line before")
				}
			}
			if err != nil && broken == nil {
				broken = fault.Refused("the log was changed: %s:%d: %w", j.path, number, err)
			}
			at = head{at.size + int64(len(line)), hash}
			reached = reached || at == want
			return nil
		})
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case broken == nil && !reached:
		broken = j.errCut()
	}
	return at.hash, broken
}

func (j *Journal) errCut() error {
	return fault.Refused("the log was changed: %s has lost its last entries", j.path)
}
