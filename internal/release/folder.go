package release

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/store"
)

// What a run leaves in its folder.
const (
	ReleasedDir = "released"
	HeldDir     = "held"
	reportFile  = "report.json"
	auditFile   = "audit.json"
	byHandDir   = "released-by-hand"
)

// An Audit is all that is known of a run. It is for the caller's eyes alone:
// most of it is the workload's to choose.
type Audit struct {
	Version     int       `json:"version"`
	RunID       string    `json:"run_id"`
	Time        time.Time `json:"time"`
	Quarantined bool      `json:"quarantined"`
	Screened    bool      `json:"screened"`
	ExitStatus  *int      `json:"exit_status,omitempty"` // of a command that ended
	Error       string    `json:"error,omitempty"`
	Notices     []string  `json:"notices,omitempty"`
	// Attempts are the guest's own, unverified notes of what it tried to reach.
	Attempts []string         `json:"network_attempts,omitempty"`
	Files    []File           `json:"files"`
	Receipt  *receipt.Receipt `json:"receipt,omitempty"` // with nothing withheld
}

type report struct {
	Version  int                `json:"version"`
	RunID    string             `json:"run_id"`
	Released []receipt.Released `json:"released"`
}

// A Folder is the output folder of one run behind a gate.
type Folder struct {
	Dir string
	Audit
}

// CheckFree refuses a folder that has the output of another run.
func CheckFree(dir string) error {
	for _, name := range []string{HeldDir, ReleasedDir, reportFile, byHandDir} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fault.Invalid("%s is already there, and runs are never mixed or overwritten: give --out a new folder", filepath.Join(dir, name))
		}
	}
	return nil
}

// claim takes the folder dir for a run that has yet to start. Of two runs, one gets it.
func claim(dir, runID string, now time.Time) (*Folder, error) {
	if err := CheckFree(dir); err != nil {
		return nil, err
	}
	if err := store.Mkdir(filepath.Join(dir, HeldDir)); err != nil { // another run may just have made it
		return nil, cmp.Or(CheckFree(dir), fault.Invalid("cannot write to the output folder: %w", err))
	}
	return &Folder{dir, Audit{Version: version, RunID: runID, Time: now.UTC().Truncate(time.Second), Files: []File{}}}, nil
}

// Abandon gives up the claim of a run that never started.
func (o *Folder) Abandon() { _ = os.Remove(filepath.Join(o.Dir, HeldDir)) }

// Path returns where a held file is.
func (o *Folder) Path(name string) string { return filepath.Join(o.Dir, HeldDir, name) }

// AuditPath returns where the audit is.
func (o *Folder) AuditPath() string { return o.Path(auditFile) }

// Hold adds what fill writes to the held files. The File is valid until the next Hold.
func (o *Folder) Hold(origin string, fill func(io.Writer) error) (*File, error) {
	name := fmt.Sprintf("%06d", len(o.Files)+1)
	f, err := os.OpenFile(o.Path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	err = fill(io.MultiWriter(f, hash))
	size, problem := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, problem, f.Close()); err != nil {
		_ = os.Remove(f.Name()) // half a file is worse than none
		return nil, err
	}
	o.Files = append(o.Files, File{Name: name, Origin: origin, Size: size, Digest: digest.FromSum(hash.Sum(nil))})
	return &o.Files[len(o.Files)-1], nil
}

// SaveAudit writes the audit as it stands.
func (o *Folder) SaveAudit() error { return store.WriteJSON(o.AuditPath(), 0o600, o.Audit) }

// publish carries out Decide, and writes the report and the audit. Released
// files are made in the order of their digests, all with one mode and the time
// of the claim.
func (o *Folder) publish(p Policy, verdicts []byte) ([]receipt.Released, error) {
	o.Files = Decide(p, o.Files, verdicts)
	dir := filepath.Join(o.Dir, ReleasedDir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	r := report{version, o.RunID, []receipt.Released{}}
	done := map[string]bool{}
	for _, f := range byDigest(o.Files) {
		if f.Released == "" || done[f.Released] {
			continue
		}
		if err := o.copyOut(*f, filepath.Join(dir, f.Released), 0o644); err != nil {
			f.Released, f.Held = "", "it could not be released: "+err.Error()
			continue
		}
		done[f.Released], r.Released = true, append(r.Released, receipt.Released{Name: f.Released, SHA256: f.Digest.Hex()})
	}
	path := filepath.Join(o.Dir, reportFile)
	if err := errors.Join(o.SaveAudit(), store.WriteJSON(path, 0o644, r), os.Chtimes(path, o.Time, o.Time), os.Chtimes(dir, o.Time, o.Time)); err != nil {
		return r.Released, err
	}
	for _, f := range o.Files {
		if f.Released != "" {
			_ = os.Remove(o.Path(f.Name)) // a spare copy does no harm
		}
	}
	return r.Released, nil
}

// copyOut hashes the very bytes that it writes, and only then moves them out of held/.
func (o *Folder) copyOut(f File, to string, perm fs.FileMode) error {
	from, err := os.Open(o.Path(f.Name))
	if err != nil {
		return err
	}
	defer from.Close()
	checked := o.Path(f.Name + ".checked")
	w, err := os.OpenFile(checked, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(checked)
	found, err := digest.Read(io.TeeReader(io.LimitReader(from, f.Size+1), w))
	if err = errors.Join(err, w.Chmod(perm), w.Close()); err == nil && found != f.Digest {
		err = errors.New("its bytes have changed since the run")
	}
	if err == nil {
		err = os.Chtimes(checked, o.Time, o.Time)
	}
	if err != nil {
		return err
	}
	return store.Rename(checked, to)
}
