package journal

import (
	"io"
	"math"
	"os"
	"regexp"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/receipt"
)

// An Intent is what is known of a run before its first step. No task has a say in it.
type Intent struct {
	Function string             `json:"function,omitempty"`
	Exposure []receipt.Exposure `json:"exposure,omitempty"`
	Stores   []receipt.Store    `json:"stores,omitempty"`
}

// What a run that has no receipt has in place of an outcome.
const (
	Running   receipt.Outcome = "running"
	NoOutcome receipt.Outcome = "unknown" // it was killed, or its receipt could not be written
)

// Begin appends the first entry of a run, which then shows as Running until done is called or the process ends.
func (j *Journal) Begin(e Entry) (done func(), err error) {
	done = j.marks.set(j.headPath, e.Run)
	if err := j.Append(e); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// An Event is an entry as a user sees it. A run's receipt has the Intent of its first entry.
type Event struct {
	Entry
	Outcome receipt.Outcome `json:"outcome,omitempty"` // Running or NoOutcome, for a run with no receipt
}

// Name returns that of the entry's run, or "".
func (e Entry) Name() string {
	if e.Receipt != nil {
		return RunOf(e.Receipt)
	}
	return e.Run
}

// Events is Read with one event for each run: at its receipt, or else where it began.
// A sandbox has both. A run that was turned away before its first step has none.
func (j *Journal) Events(visit func(Event)) (digest.Digest, error) {
	unfinished, count := j.unfinished()
	begun := map[string]Entry{}
	return j.Read(func(e Entry) {
		if count--; count < 0 { // it is newer than what is known of the runs
			return
		}
		outcome := unfinished[e.Run]
		switch {
		case outcome == turnedAway || e.Event == TurnedAway:
			return
		case e.Receipt != nil:
			first := begun[e.Name()]
			e.Intent, e.Ref = first.Intent, e.Receipt.Ref
			delete(begun, e.Name())
		case e.Event == Begin && outcome == "":
			begun[e.Run] = e
			return
		}
		visit(Event{e, outcome})
	})
}

const turnedAway receipt.Outcome = TurnedAway

// A quote within a JSON string is escaped, so no value can pass for these keys.
var eventKey, runKey = regexp.MustCompile(`"event":"([^"]*)`), regexp.MustCompile(`"run(?:_id)?":"([^"]*)`)

// unfinished returns the runs that have no receipt, and how many lines it read. It checks nothing, and leaves errors to Read.
func (j *Journal) unfinished() (runs map[string]receipt.Outcome, count int) {
	log, err := os.Open(j.path)
	if err != nil {
		return nil, 0
	}
	defer log.Close()
	runs = map[string]receipt.Outcome{}
	var at int64
	readOn := func() {
		err = lines(io.NewSectionReader(log, at, math.MaxInt64-at), func(line []byte) error {
			at, count = at+int64(len(line)), count+1
			event, run := eventKey.FindSubmatch(line), runKey.FindSubmatch(line)
			switch {
			case event == nil || run == nil:
			case string(event[1]) == Begin || string(event[1]) == Start:
				runs[string(run[1])] = Running
			case string(event[1]) == TurnedAway:
				runs[string(run[1])] = turnedAway
			default:
				delete(runs, string(run[1]))
			}
			return nil
		})
	}
	readOn()
	for run, outcome := range runs {
		if outcome == Running && !marked(j.headPath, run) {
			runs[run] = NoOutcome
		}
	}
	if readOn(); err != nil { // for the receipts of those that ended meanwhile
		count = math.MaxInt
	}
	return runs, count
}
