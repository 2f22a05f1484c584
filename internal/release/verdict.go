package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"example.com/cordon/internal/digest"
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
	keys        = []string{"name", "sha256", "verdict", "error_code", "flags"}
	namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,40}$`)
	verdicts    = []string{"SAFE", "HELD", "ERROR"}
	errorCodes  = []string{"NONE", "EXTRACT_FAIL", "OFF_SCHEMA", "DETECTOR_ERROR", "UNSUPPORTED"}
	flags       = []string{"aws_key", "credential", "email", "entropy", "financial", "health", "input_records", "other", "pii", "secret", "ssn"}
)

const maxVerdictLine = 1 << 10

// parseVerdict accepts one JSON object with each key of the schema once. With
// an error, the Verdict has only a Name, and only if the line is about that one file.
func parseVerdict(line []byte) (Verdict, error) {
	members, err := membersOf(line)
	if err != nil {
		return Verdict{}, err
	}
	var v Verdict
	if names := members["name"]; len(names) != 1 || json.Unmarshal(names[0], &v.Name) != nil || !namePattern.MatchString(v.Name) {
		return Verdict{}, errors.New("it does not have one valid name")
	}
	if err := v.fill(members); err != nil {
		return Verdict{Name: v.Name}, err
	}
	return v, nil
}

// membersOf keeps what Unmarshal would hide: repeated keys, and their exact spelling.
func membersOf(line []byte) (map[string][]json.RawMessage, error) {
	if len(line) > maxVerdictLine {
		return nil, fmt.Errorf("it is longer than %d bytes", maxVerdictLine)
	}
	d := json.NewDecoder(bytes.NewReader(line))
	if first, _ := d.Token(); first != json.Delim('{') || !json.Valid(line) {
		return nil, errors.New("it is not one JSON object")
	}
	members := map[string][]json.RawMessage{}
	for d.More() {
		var raw json.RawMessage
		token, err := d.Token()
		if err := errors.Join(err, d.Decode(&raw)); err != nil {
			return nil, err
		}
		key, _ := token.(string)
		members[key] = append(members[key], raw)
	}
	return members, nil
}

func (v *Verdict) fill(members map[string][]json.RawMessage) error {
	for i, into := range []any{&v.Name, &v.SHA256, &v.Verdict, &v.ErrorCode, &v.Flags} {
		switch found := members[keys[i]]; {
		case len(found) != 1:
			return fmt.Errorf("%s is missing or repeated", keys[i])
		case string(found[0]) == "null" || json.Unmarshal(found[0], into) != nil:
			return fmt.Errorf("%s has the wrong type", keys[i])
		}
	}
	_, badHash := digest.Parse("sha256:" + v.SHA256)
	switch {
	case len(members) != len(keys):
		return errors.New("it has an unknown key")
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
