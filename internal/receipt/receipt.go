// Package receipt defines the record of a call.
//
// A receipt holds no input value or digest of one, no text that a task chose,
// and no secret. Its outcomes and byte counts can still hint at the input.
package receipt

import (
	"encoding/json"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/seal"
)

// Version is the version of the receipt's JSON.
const Version = 1

// A Receipt says what ran, in which sandboxes, and what it sent where.
type Receipt struct {
	Version          int           `json:"version"`
	Run              string        `json:"run,omitempty"` // its name in the log
	Ref              string        `json:"ref,omitempty"` // the caller's own
	Time             time.Time     `json:"time"`
	Contract         string        `json:"contract"`
	Identity         digest.Digest `json:"identity"`
	Function         string        `json:"function"`
	FunctionIdentity digest.Digest `json:"function_identity"`
	Outcome          Outcome       `json:"outcome"`
	Timing           string        `json:"timing"`
	// Rows is how many calls a batch made.
	Rows int `json:"rows,omitempty"`
	// TimingReveals lists by service URL the atoms that open timing could reveal, beyond the exposure.
	TimingReveals map[string][]string `json:"timing_reveals,omitempty"`
	Steps         []Step              `json:"steps"`
	Services      map[string]Traffic  `json:"services"`
	Denials       int64               `json:"denials"`
	// ProxyPickedAddresses is set when the caller's proxy, not Cordon, resolved names and so checked addresses.
	ProxyPickedAddresses bool `json:"proxy_picked_addresses,omitempty"`
	// Release is set behind the screen or quarantine.
	Release *Release `json:"release,omitempty"`
}

// An Outcome is how a call or a step ended.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
	// Withheld stands for any of the others, under the screen.
	Withheld Outcome = "withheld"
)

// A Step is what became of one step.
type Step struct {
	Name string `json:"name"`
	// Get or Put names the store of a step that the host performed. It has no sandbox, and so no Certificate.
	Get     string      `json:"get,omitempty"`
	Put     string      `json:"put,omitempty"`
	Outcome Outcome     `json:"outcome"`
	Cause   fault.Cause `json:"cause,omitempty"`
	Padded  bool        `json:"padded"`
	// OverrunMS is how far the step went past its slot, rounded up.
	OverrunMS int64 `json:"overrun_ms,omitempty"`
	// FullTurns counts the turns in which the step was still computing when it had to stop, or left bytes unsent.
	FullTurns int64 `json:"full_turns,omitempty"`
	// Certificate is that of the step's sandbox; with each, of the first. Every other passed the same checks.
	Certificate []seal.Line `json:"certificate,omitempty"`
}

// Traffic is what tasks sent to and got from one service's URL.
type Traffic struct {
	Requests int64 `json:"requests"`
	Sent     int64 `json:"bytes_sent"`
	Received int64 `json:"bytes_received"`
	// SentTo is where it really went, if a route or a proxy applies. The service itself got it only if it is listed.
	SentTo []Destination `json:"sent_to,omitempty"`
}

// Encode returns the receipt as a JSON file.
func (r *Receipt) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}
