package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/runid"
)

// RunOf returns the name of a receipt's run, which under the screen only its release has.
func RunOf(r *receipt.Receipt) string {
	if r.Run == "" && r.Release != nil {
		return r.Release.RunID
	}
	return r.Run
}

// Find returns the last event of the one run whose name starts with prefix, of the
// latest if prefix is empty, or nil. It reads back from the end until that is
// certain, and decodes only lines that name such a run. The error names a cut end
// or a change to those lines; only Read checks the chain.
func (j *Journal) Find(prefix string) (*Event, error) {
	found, err := j.find(prefix)
	if found == nil || found.Receipt != nil {
		return found, err
	}
	if marked(j.headPath, found.Run) {
		found.Outcome = Running
		return found, err
	}
	if again, _ := j.find(found.Run); again != nil && again.Receipt != nil { // it ended meanwhile
		return again, err
	}
	found.Outcome = NoOutcome
	return found, err
}

func (j *Journal) find(prefix string) (found *Event, err error) {
	want := j.readHead() // before the log, which only grows
	var size int64
	var mark, screenedMark []byte
	if prefix != "" {
		mark, screenedMark = []byte(`"run":"`+prefix), []byte(`"run_id":"`+prefix)
	}
	log, err := os.Open(j.path)
	if err == nil {
		defer log.Close()
		size, err = log.Seek(0, io.SeekEnd)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var broken error
	var names []string
	ended := map[string]bool{}
	if size < want.size {
		broken = j.errCut()
	}
	err = linesBackward(log, size, func(line []byte, end int64) bool {
		if !bytes.Contains(line, mark) && !bytes.Contains(line, screenedMark) {
			return true
		}
		e, hash, err := decodeLine(line)
		if err != nil || end == want.size && hash != want.hash {
			broken = fault.Refused("the log was changed: an entry of %s does not match its hash; see cordon log --verify", j.path)
			return false
		}
		if name := e.Name(); e.Event == TurnedAway {
			ended[name] = true
		} else if (e.Receipt != nil || name != "") && !ended[name] && strings.HasPrefix(name, prefix) {
			found, names, ended[name] = &Event{Entry: e}, append(names, name), true
		}
		return found == nil || prefix != "" && found.Name() != prefix && len(names) < 2
	})
	if _, ambiguous := runid.Match(prefix, names); ambiguous != nil {
		return nil, ambiguous
	}
	return found, errors.Join(err, broken)
}

// linesBackward visits the whole lines in the first size bytes of r, last
// first and each with where it ends, until visit returns false.
func linesBackward(r io.ReaderAt, size int64, visit func(line []byte, end int64) bool) error {
	buffer := make([]byte, 64<<10)
	for end := size; end > 0; {
		start := max(end-int64(len(buffer)), 0)
		block := buffer[:end-start]
		if _, err := r.ReadAt(block, start); err != nil {
			return err
		}
		skip := 0
		if start > 0 { // the first line may have begun earlier
			if skip = bytes.IndexByte(block, '\n') + 1; skip == 0 || skip == len(block) {
				buffer = make([]byte, 2*len(buffer))
				continue
			}
		}
		whole := bytes.SplitAfter(block[skip:], []byte("\n"))
		end -= int64(len(whole[len(whole)-1])) // nothing, or what a crash left of a line
		for i := len(whole) - 2; i >= 0; i-- {
			if !visit(whole[i], end) {
				return nil
			}
			end -= int64(len(whole[i]))
		}
	}
	return nil
}
