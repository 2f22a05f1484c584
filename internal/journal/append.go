package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
)

// A group is the entries that share one lock, write and sync.
type group struct {
	entries [][]byte // each without the hash of the one before
	done    chan struct{}
	err     error
}

// A queue gathers a process's next group while its last is written.
type queue struct {
	writing sync.Mutex
	mu      sync.Mutex
	next    *group
}

// Append adds an entry, durably. It never mends damage, which stays for Read to find.
func (j *Journal) Append(e Entry) error {
	e.Version, e.Previous, e.Time = Version, "", e.Time.UTC()
	entry, err := json.Marshal(e)
	if err != nil {
		return err
	}
	q := &j.queue
	q.mu.Lock()
	if q.next == nil {
		q.next = &group{done: make(chan struct{})}
	}
	g := q.next
	g.entries = append(g.entries, entry)
	first := len(g.entries) == 1
	q.mu.Unlock()

	if first {
		q.writing.Lock()
		q.mu.Lock()
		q.next = nil
		q.mu.Unlock()
		g.err = j.write(g.entries)
		q.writing.Unlock()
		close(g.done)
	}
	<-g.done
	return g.err
}

// lock takes the log's lock. A process that waits holds the turn, so that a busy one cannot keep taking the lock back.
func (j *Journal) lock() (*store.Held, error) {
	turn, err := store.Lock(j.headPath, "the log")
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	return store.Lock(j.path, "the log")
}

// write opens the files anew for each group, since the folder may have been moved away.
func (j *Journal) write(entries [][]byte) error {
	lock, err := j.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.OpenFile(j.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	h, err := j.end(log)
	if err != nil {
		return err
	}
	var data []byte
	for _, entry := range entries {
		before, after, _ := bytes.Cut(entry, []byte(`"previous":"`))
		entry = slices.Concat(before, []byte(`"previous":"`+h.hash), after)
		h.hash = digest.Of(entry)
		data = appendLine(data, h.hash, entry)
	}
	if _, err = log.WriteAt(data, h.size); err == nil {
		err = log.Sync()
	}
	if err != nil {
		return errors.Join(err, log.Truncate(h.size)) // every caller is told that its entry is not there
	}
	file, err := os.OpenFile(j.headPath, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, headForm, h.size+int64(len(data)), h.hash)
	return errors.Join(err, file.Close())
}

// end returns where the chain ends. A crash can leave lines after the head, and then part of one, which it drops.
func (j *Journal) end(log *os.File) (head, error) {
	size, err := log.Seek(0, io.SeekEnd)
	h := j.readHead()
	if h.size = min(h.size, size); err != nil || h.size == size {
		return h, err
	}
	err = lines(io.NewSectionReader(log, h.size, size-h.size), func(line []byte) error {
		if found, hash, err := decodeLine(line); err == nil && found.Previous == h.hash {
			h.hash = hash
		}
		h.size += int64(len(line))
		return nil
	})
	if err != nil {
		return h, err
	}
	return h, log.Truncate(h.size)
}
