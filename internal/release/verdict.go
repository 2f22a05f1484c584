package release

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
)

// A Verdict is a screener's word on one file. None of it is ever released.
type Verdict struct {
	Name      string   `json:"name"`
	SHA256    string   `json:"sha256"`
	Verdict   string   `json:"verdict"`
	ErrorCode string   `json:"error_code"`
	Flags     []string `json:"flags"`
}

// The closed schema.
var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,40}$`)
	verdicts    = []string{"SAFE", "HELD", "ERROR"}
	errorCodes  = []string{"NONE", "EXTRACT_FAIL", "OFF_SCHEMA", "DETECTOR_ERROR", "UNSUPPORTED"}
	flags       = []string{"aws_key", "credential", "email", "entropy", "financial", "health", "input_records", "other", "pii", "secret", "ssn"}
)

const maxVerdictLine = 1 << 10

// parseVerdict accepts one JSON object with each key of the schema once. With
// an error, the Verdict has only a Name, and only if the line is about that one file.
func parseVerdict(line []byte) (Verdict, error) {
	if len(line) > maxVerdictLine {
		return Verdict{}, fmt.Errorf("it is longer than %d bytes", maxVerdictLine)
	}
	var about struct {
		Names names `json:"name"`
	}
	if json.Unmarshal(line, &about, jsontext.AllowDuplicateNames(true)) != nil {
		return Verdict{}, errors.New("it is not one JSON object with a string for a name")
	}
	if len(about.Names) != 1 || !namePattern.MatchString(about.Names[0]) {
		return Verdict{}, errors.New("it does not have one valid name")
	}
	var v Verdict
	if err := v.decode(line); err != nil {
		return Verdict{Name: about.Names[0]}, err
	}
	return v, nil
}

// names collects each value of a key that may be repeated.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	*n = append(*n, "")
	return json.Unmarshal(data, &(*n)[len(*n)-1])
}

// decode never quotes the line, whose words are the screener's.
func (v *Verdict) decode(line []byte) error {
	if text.DecodeJSON(line, v) != nil {
		return errors.New("it has an unknown or repeated key, or a value of the wrong type")
	}
	_, badHash := digest.Parse("sha256:" + v.SHA256)
	switch {
	case v.Flags == nil:
		return errors.New("it has no list of flags")
	case badHash != nil:
		return errors.New("sha256 is not 64 lower-case hex digits")
	case !slices.Contains(verdicts, v.Verdict):
		return errors.New("verdict has an unknown value")
	case !slices.Contains(errorCodes, v.ErrorCode):
		return errors.New("error_code has an unknown value")
	}
	for i, flag := range v.Flags {
		if !slices.Contains(flags, flag) || slices.Contains(v.Flags[:i], flag) {
			return errors.New("flags has an unknown or repeated value")
		}
	}
	return nil
}
