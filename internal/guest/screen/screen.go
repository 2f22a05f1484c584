// Package screen is Cordon's own screener: it looks for private data in text
// files, and for records of the run's input, and writes a verdict on each. It
// runs in a VM, and the host checks its verdicts as it would any
// screener's.
//
// It catches accidents, and cannot find data that a producer has hidden.
package screen

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/cordon/internal/text"
)

const (
	maxFile     = 64 << 20
	maxPatterns = 1 << 20
)

// flags is a set of reasons to hold a file, in the order of flagNames.
type flags uint16

const (
	awsKey flags = 1 << iota
	credential
	email
	entropy
	financial
	health
	other
	pii
	secret
	ssn
)

var flagNames = [...]string{"aws_key", "credential", "email", "entropy", "financial", "health", "other", "pii", "secret", "ssn"}

// inputRecords is the flag that a comparison raises.
const inputRecords = "input_records"

func (f flags) names() []string {
	names := []string{}
	for i, name := range flagNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// A detector returns what it finds in normalised text.
type detector func(s string) flags

func builtIn() []detector {
	return []detector{findEmails, findIBANs, findNumbers, findLabelled, findInTables, findLogins, findRandom, new(secretFinder).find}
}

type verdict struct {
	Name      string   `json:"name"`
	SHA256    string   `json:"sha256"`
	Verdict   string   `json:"verdict"`
	ErrorCode string   `json:"error_code"`
	Flags     []string `json:"flags"`
}

// Main writes a verdict on each file of in/files to out/verdicts.jsonl. If
// in/patterns exists, a match of any of its lines raises the flag "other". The
// folders in/input-* have the run's input, and stderr gets notes on the comparison with it.
func Main(in, out string) error { return screen(in, out, os.Stderr) }

func screen(in, out string, notes io.Writer) error {
	patterns, err := readPatterns(filepath.Join(in, "patterns"))
	if err != nil {
		return err
	}
	compared := comparison{notes: notes, copies: map[int]string{}}
	entries, err := os.ReadDir(in)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "input-") {
			compared.input = append(compared.input, filepath.Join(in, entry.Name()))
		}
	}
	verdicts, err := judgeAll(filepath.Join(in, "files"), append(builtIn(), patterns...), &compared)
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	encoder, noted := json.NewEncoder(&lines), 0
	for i, v := range verdicts {
		if from, copied := compared.copies[i]; copied {
			v.Verdict, v.Flags = "HELD", append(v.Flags, inputRecords)
			if noted++; noted <= maxNotes {
				fmt.Fprintf(notes, "%s repeats records of the input %.200q\n", v.Name, from)
			}
		}
		if err := encoder.Encode(v); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(out, "verdicts.jsonl"), lines.Bytes(), 0o600)
}

// judgeAll returns the detectors' verdict on each file, and has each compared with the input.
func judgeAll(dir string, detectors []detector, compared *comparison) ([]verdict, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var decoded string
	detectors = append(detectors, func(s string) flags { decoded = s; return 0 })
	verdicts := make([]verdict, len(entries))
	for i, entry := range entries {
		v := verdict{Name: entry.Name(), Verdict: "ERROR", ErrorCode: "EXTRACT_FAIL", Flags: []string{}}
		var data bytes.Buffer
		sum := sha256.New()
		if decoded = ""; read(filepath.Join(dir, v.Name), &data, sum) == nil {
			var found flags
			v.Verdict, v.ErrorCode, found = judge(data.Bytes(), detectors)
			v.Flags = found.names()
		}
		v.SHA256, data = hex.EncodeToString(sum.Sum(nil)), bytes.Buffer{}
		verdicts[i] = v
		if err := compared.add(i, decoded); err != nil {
			return nil, err
		}
	}
	return verdicts, compared.flush()
}

// read puts up to maxFile+1 bytes of a file in data, and all of it in sum.
func read(path string, data *bytes.Buffer, sum io.Writer) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := data.ReadFrom(io.TeeReader(io.LimitReader(f, maxFile+1), sum))
	if err == nil && n > maxFile {
		_, err = io.Copy(sum, f)
	}
	return err
}

func judge(data []byte, detectors []detector) (result, code string, found flags) {
	defer func() {
		if recover() != nil {
			result, code = "ERROR", "DETECTOR_ERROR"
		}
	}()
	s, ok := decode(data)
	if !ok {
		return "HELD", "UNSUPPORTED", 0
	}
	for _, detect := range detectors {
		found |= detect(s)
	}
	if found != 0 {
		return "HELD", "NONE", found
	}
	return "SAFE", "NONE", 0
}

func readPatterns(path string) ([]detector, error) {
	data, err := text.ReadFile(path, maxPatterns)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var detectors []detector
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSuffix(line, "\r"); strings.TrimSpace(line) == "" {
			continue
		}
		re, err := regexp.Compile("(?m)" + line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w: write one RE2 expression a line", path, i+1, err)
		}
		detectors = append(detectors, func(s string) flags { return when(re.MatchString(s), other) })
	}
	return detectors, nil
}

func when(found bool, f flags) flags {
	if found {
		return f
	}
	return 0
}
