package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A data disk is the folder HOME/data/disk-NAME, which holds its record and
// HEX.ext4. Replacing the record is what replaces the disk.
const (
	dataPrefix  = "disk-"
	recordFile  = "record.json"
	dataVersion = 1
)

// A name is lower-case so that it means one disk on every filesystem.
var dataName = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?$`)

// A Record describes a data disk.
type Record struct {
	Version int           `json:"version"`
	Name    string        `json:"name"`
	Digest  digest.Digest `json:"digest"`
	Size    int64         `json:"size"`
	Packed  time.Time     `json:"packed"`
}

func (r Record) file() string { return r.Digest.Hex() + ".ext4" }

// Data is an open data disk: a read-only ext4 whose root is what was packed. The caller closes it.
type Data struct{ machine.File }

func dataDir(home, name string) (string, error) {
	if !dataName.MatchString(name) {
		return "", fault.Invalid("%.80q cannot name a data disk: use up to 64 of a-z and 0-9, with . _ or - between them", name)
	}
	return filepath.Join(home, "data", dataPrefix+name), nil
}

// lockData keeps the lock apart from the folders, where it could have the name of one.
func lockData(dir string) (io.Closer, error) {
	return store.Lock(filepath.Join(filepath.Dir(dir), "locks", filepath.Base(dir)), "the data disk")
}

// PackData stores a folder, or a file under its own name, as a data disk. It
// reports whether that replaced one. A run that has the old one open keeps it.
func PackData(ctx context.Context, home, name string, filter files.Filter, from files.Handle) (r Record, replaced bool, err error) {
	dir, err := dataDir(home, name)
	if err != nil {
		return r, false, err
	}
	packing := filepath.Join(home, "data", "packing")
	_, _ = store.Sweep(packing) // what a killed pack left; no reason to fail this one
	scratch, err := store.NewScratch(packing)
	if err != nil {
		return r, false, hostError(err, home)
	}
	defer scratch.Close()
	packed := filepath.Join(scratch.Dir, "disk")
	if r, err = packData(ctx, packed, filter, from); err != nil {
		return r, false, err
	}
	r.Name = name
	replaced, err = commit(dir, packed, r)
	return r, replaced, hostError(err, home)
}

func packData(ctx context.Context, to string, filter files.Filter, from files.Handle) (Record, error) {
	source := Source{At: ".", Handle: from}
	if info, err := os.Stat(from.Path()); err == nil && !info.IsDir() {
		source.At = info.Name()
	}
	f, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return Record{}, err
	}
	defer f.Close()
	sum, err := pack(ctx, f, maxDisk, filter, []Source{source})
	if err != nil {
		return Record{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return Record{}, err
	}
	return Record{Version: dataVersion, Digest: sum, Size: info.Size(), Packed: time.Now().UTC().Truncate(time.Second)}, hostError(f.Sync(), to)
}

func commit(dir, packed string, r Record) (replaced bool, err error) {
	lock, err := lockData(dir)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	before, _ := os.ReadDir(dir)
	if err := store.Rename(packed, filepath.Join(dir, r.file())); err != nil {
		return false, err
	}
	if err := store.WriteJSON(filepath.Join(dir, recordFile), 0o600, r); err != nil {
		return false, err
	}
	for _, old := range before {
		if old.Name() != recordFile && old.Name() != r.file() {
			_ = os.Remove(filepath.Join(dir, old.Name())) // if it is in use, the next pack or rm removes it
		}
	}
	return len(before) > 0, nil
}

// OpenData opens a data disk for reading, and verifies its digest on that descriptor.
func OpenData(home, name string) (*Data, error) {
	d, err := openData(home, name)
	if err != nil {
		return nil, err
	}
	changed, err := d.Changed()
	if changed {
		err = damaged(name, errors.New("its content is not what was packed"))
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func openData(home, name string) (*Data, error) {
	dir, err := existing(home, name)
	if err != nil {
		return nil, err
	}
	lock, err := lockData(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	r, err := readRecord(dir, name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(filepath.Join(dir, r.file()))
	if err != nil {
		return nil, damaged(name, err)
	}
	return &Data{machine.File{File: f, Digest: r.Digest}}, nil
}

// Changed reads the disk again, and reports whether it no longer has its digest.
func (d *Data) Changed() (bool, error) {
	sum, err := hash(context.Background(), d.File.File)
	return err == nil && sum != d.Digest, err
}

// ListData lists the data disks by name, without verifying them. The error names any whose record is damaged.
func ListData(home string) ([]Record, error) {
	names, damage := dataNames(home)
	records := []Record{}
	for _, name := range names {
		r, err := readRecord(filepath.Join(home, "data", dataPrefix+name), name)
		if damage = errors.Join(damage, err); err == nil {
			records = append(records, r)
		}
	}
	return records, damage
}

// RemoveData removes a data disk, even a damaged one.
func RemoveData(home, name string) error {
	dir, err := existing(home, name)
	if err != nil {
		return err
	}
	lock, err := lockData(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	return os.RemoveAll(dir)
}

// existing returns the folder of a data disk that is there.
func existing(home, name string) (string, error) {
	dir, err := dataDir(home, name)
	if err != nil {
		return "", err
	}
	if _, err = os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		names, _ := dataNames(home)
		err = fault.Invalid("there is no data disk %q%s; cordon data list shows them, and cordon data pack makes one", name, text.Suggest(name, names))
	}
	return dir, err
}

func dataNames(home string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(home, "data"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), dataPrefix); ok && entry.IsDir() {
			names = append(names, name)
		}
	}
	return names, err
}

func readRecord(dir, name string) (r Record, err error) {
	data, err := text.ReadFile(filepath.Join(dir, recordFile), 64<<10)
	if err == nil {
		err = text.DecodeJSON(data, &r)
	}
	switch {
	case err != nil:
	case r.Name != name:
		err = fmt.Errorf("its record is that of %.80q", r.Name)
	default:
		_, err = digest.Parse(string(r.Digest))
	}
	if err != nil {
		return Record{}, damaged(name, err)
	}
	return r, nil
}

func damaged(name string, why error) error {
	// Not %w: whatever class the reason has, this is a refusal.
	return fault.Refused("data disk %q cannot be used: %s; make it again with cordon data pack", name, why.Error())
}
