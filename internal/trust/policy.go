package trust

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

const maxPolicy = 256 << 10

// machinePolicy returns the path of the policy for all of a machine's users.
func machinePolicy(system string) string {
	if system == "windows" {
		return filepath.Join(cmp.Or(os.Getenv("ProgramData"), `C:\ProgramData`), "cordon", "policy.toml")
	}
	return "/etc/cordon/policy.toml"
}

func policyPaths(home string) []string {
	return []string{machinePolicy(runtime.GOOS), filepath.Join(home, "policy.toml")}
}

// A reading is a policy, and how its files were when it was read.
type reading struct {
	policyfile.Policy
	files   map[string]fs.FileInfo // nil for one that was absent
	settled bool                   // whether any later change must show in those
}

// readPolicy returns the last reading while that holds, which costs a stat for each file.
func (s *Store) readPolicy() (*reading, error) {
	if last := s.policy.Load(); last != nil && last.holds() {
		return last, nil
	}
	r, err := load(s.policies)
	if err == nil {
		s.policy.Store(r)
	}
	return r, err
}

func load(paths []string) (r *reading, err error) {
	now := time.Now()
	r = &reading{files: map[string]fs.FileInfo{}, settled: true}
	r.Policy, err = policyfile.Load(func(path string) ([]byte, error) {
		info, err := look(path)
		if r.files[path] = info; err != nil {
			return nil, err
		}
		r.settled = r.settled && settled(info.ModTime(), now)
		return text.ReadRegular(path, maxPolicy)
	}, paths...)
	return r, err
}

func (r *reading) holds() bool {
	for path, then := range r.files {
		info, err := look(path)
		if then == nil && !errors.Is(err, fs.ErrNotExist) || then != nil && (err != nil || !unchanged(then, info)) {
			return false
		}
	}
	return r.settled
}

// look is os.Stat, but a link to nothing does not pass for an absent file.
func look(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if info, err = os.Stat(path); err != nil {
			return nil, fmt.Errorf("%s is a link that cannot be followed", path)
		}
	}
	return info, err
}

// Policy returns the policy as it is now. If it cannot be read, the error is a refusal.
func (s *Store) Policy() (policyfile.Policy, error) {
	r, err := s.readPolicy()
	return r.Policy, err
}

// ReadPolicy reads one file that must exist, to try it out.
func ReadPolicy(path string) (policyfile.Policy, error) {
	r, err := load([]string{path})
	if err == nil && r.Files() == nil {
		return policyfile.Policy{}, fault.Invalid("there is no policy at %s", path)
	}
	return r.Policy, err
}

// Complies refuses a bundle that breaks the policy.
func (s *Store) Complies(a *flow.Analysis, sig *signer.Signature) error {
	_, err := s.comply(a, sig.Signer(a.Contract.Identity()))
	return err
}

func (s *Store) comply(a *flow.Analysis, key string) (*reading, error) {
	r, err := s.readPolicy()
	if err != nil {
		return nil, err
	}
	return r, r.Bundle(a, key, time.Now()).Err()
}
