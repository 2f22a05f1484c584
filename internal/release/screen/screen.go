// Package screen is Cordon's own screener: it looks for private data in text
// files and writes a verdict on each. It runs in a VM, and the host checks its
// verdicts as it would any screener's.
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
// in/patterns exists, a match of any of its lines raises the flag "other".
func Main(in, out string) error {
	patterns, err := readPatterns(filepath.Join(in, "patterns"))
	if err != nil {
		return err
	}
	detectors := append(builtIn(), patterns...)
	dir := filepath.Join(in, "files")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var lines, data bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, entry := range entries {
		v := verdict{Name: entry.Name(), Verdict: "ERROR", ErrorCode: "EXTRACT_FAIL", Flags: []string{}}
		sum := sha256.New()
		if err := read(filepath.Join(dir, v.Name), &data, sum); err == nil {
			var found flags
			v.Verdict, v.ErrorCode, found = judge(data.Bytes(), detectors)
			v.Flags = found.names()
		}
		v.SHA256 = hex.EncodeToString(sum.Sum(nil))
		if err := encoder.Encode(v); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(out, "verdicts.jsonl"), lines.Bytes(), 0o600)
}

// read puts up to maxFile+1 bytes of a file in data, and all of it in sum.
func read(path string, data *bytes.Buffer, sum io.Writer) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data.Reset()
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
