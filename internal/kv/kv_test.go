package kv

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

const name, signer = "shop/zones", "SHA256:abc"

var str = &value.Type{Kind: value.String}

func account(label ...string) flow.Account { return flow.Account{Key: str, Value: str, Label: label} }

func declare(name string, a flow.Account, ttl time.Duration, maxSize int64) *flow.Store {
	return &flow.Store{NamedStore: &contract.NamedStore{Name: name, Store: contract.Store{TTL: ttl, MaxSize: maxSize}}, Account: a}
}

func quoted(s string) value.Value { return value.Value(`"` + s + `"`) }

// A user has one store, as one process does.
type user struct {
	*testing.T
	*Store
	home   string
	folder *Folder
}

func newUser(t *testing.T, home string, a flow.Account, ttl time.Duration, maxSize int64) user {
	t.Helper()
	u := user{T: t, home: home, folder: Open(home)}
	u.Store = u.folder.Use("shop", signer, declare("zones", a, ttl, maxSize))
	u.must(Claim(t.Context(), []*Store{u.Store}))
	return u
}

func fresh(t *testing.T) user { return newUser(t, t.TempDir(), account(), 0, 64<<20) }

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) fails(err error, words ...string) {
	u.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			u.Errorf("want %q in: %v", word, err)
		}
	}
}

// put and get take "" for none.
func (u user) put(key, v, earlier string) {
	u.Helper()
	got, err := u.Put(u.Context(), quoted(key), quoted(v))
	if err != nil || strings.Trim(string(got), `"`) != earlier {
		u.Errorf("put %.20s: got %.40s, %v; want %.40q", key, got, err, earlier)
	}
}

func (u user) get(key, want string) {
	u.Helper()
	got, err := u.Get(u.Context(), quoted(key))
	if err != nil || strings.Trim(string(got), `"`) != want {
		u.Errorf("get %.20s: got %.40s, %v; want %.40q", key, got, err, want)
	}
}

func (u user) has(entries, size int64) {
	u.Helper()
	if info, err := u.folder.Info(u.Context(), name); err != nil || info.Entries != entries || info.Size != size {
		u.Errorf("got %+v, %v; want %d entries in %d bytes", info, err, entries, size)
	}
}

func (u user) raw() []byte {
	data, err := os.ReadFile(u.file.path)
	u.must(err)
	return data
}

func TestPutAndGet(t *testing.T) {
	u := fresh(t)
	long := strings.Repeat("k", 1<<20)
	u.get("a", "")
	u.put("a", "1", "")
	u.put("a", "22", "1")
	u.put(long, "3", "")
	u = newUser(t, u.home, account(), 0, 1<<10)
	u.get("a", "22")
	u.get(long, "3")
	u.has(2, 2*overhead+7)
	paths, _ := filepath.Glob(filepath.Join(u.home, "stores", "*"))
	for _, path := range append(paths, filepath.Join(u.home, "stores")) {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

// Each Folder locks as a process of its own does. If puts are atomic, no two see the same earlier value.
func TestPutsAreAtomicAcrossProcesses(t *testing.T) {
	home := t.TempDir()
	var seen sync.Map
	var processes sync.WaitGroup
	for p := range 4 {
		processes.Go(func() {
			s := Open(home).Use("shop", "", declare("zones", account(), 0, 1<<20))
			for job := range 8 {
				processes.Go(func() {
					for i := range 5 {
						err := Claim(t.Context(), []*Store{s})
						earlier, problem := s.Put(t.Context(), quoted("k"), quoted(fmt.Sprint(p, job, i)))
						if _, twice := seen.LoadOrStore(string(earlier), true); twice || err != nil || problem != nil {
							t.Errorf("got %s, %v, %v", earlier, err, problem)
						}
					}
				})
			}
		})
	}
	processes.Wait()
}

func TestAVersionMustCoverTheRecord(t *testing.T) {
	wide := account("stored:f:#called", "stored:f:email")
	wide.Sources = []string{"https://geo.example"}
	old := newUser(t, t.TempDir(), account("stored:f:#called", "stored:f:email|domain"), 0, 1<<10)
	old.put("a", "1", "")
	u := newUser(t, old.home, wide, 0, 1<<10) // which writes nothing

	_, getErr := old.Get(t.Context(), quoted("a"))
	_, putErr := old.Put(t.Context(), quoted("a"), quoted("2"))
	for _, err := range []error{getErr, putErr, Claim(t.Context(), []*Store{old.Store})} {
		if u.fails(err, "may hold stored:f:email;", "https://geo.example", "cordon store clear shop/zones"); !errors.Is(err, fault.ErrRefused) {
			t.Errorf("got %v", err)
		}
	}
	numbers := wide
	numbers.Value = &value.Type{Kind: value.U8}
	for want, s := range map[string]*Store{
		"values are string, not u8":           u.folder.Use("shop", signer, declare("zones", numbers, 0, 1)),
		"signed by SHA256:abc, not by no one": u.folder.Use("shop", "", declare("zones", wide, 0, 1)),
		"not by SHA256:xyz":                   u.folder.Use("shop", "SHA256:xyz", declare("zones", wide, 0, 1)),
	} {
		u.fails(Claim(t.Context(), []*Store{u.folder.Use("shop", "", declare("new", wide, 0, 1)), s}), want)
	}
	if names, _ := u.folder.Names(); len(names) != 1 {
		t.Errorf("a refused call made a store: %q", names)
	}
	u.get("a", "1")

	// A put that comes after a clear writes its record again.
	u.must(u.folder.Clear(t.Context(), name))
	old.get("a", "")
	u.put("a", "3", "")
	_, err := old.Get(t.Context(), quoted("a"))
	u.fails(err, "may hold")

	other := u.folder.Use("SHOP", signer, declare("zones", wide, 0, 1))
	u.must(os.Rename(u.file.path, other.file.path)) // as where the names of files ignore case
	u.fails(Claim(t.Context(), []*Store{other}), "that of shop/zones")
}

func TestAFullStoreRejectsOnlyWhatDoesNotFit(t *testing.T) {
	u := newUser(t, t.TempDir(), account(), 0, 2*(overhead+4))
	u.put("a", "11", "")
	lock := flock.New(u.file.path + ".lock") // so that both share a transaction
	u.must(lock.Lock())
	var puts sync.WaitGroup
	puts.Go(func() { u.put("b", "22", "") })
	puts.Go(func() {
		_, err := u.Put(t.Context(), quoted("c"), quoted("333"))
		if u.fails(err, "shop/zones is full", "cordon store clear shop/zones"); fault.CauseOf(err) != fault.Cap {
			t.Errorf("got the cause %s", fault.CauseOf(err))
		}
	})
	for u.waiting() < 2 {
		time.Sleep(time.Millisecond)
	}
	u.must(lock.Close())
	puts.Wait()
	u.get("c", "")
	u.has(2, 2*(overhead+4))
	_, err := u.Put(t.Context(), quoted("a"), quoted("111"))
	u.fails(err, "is full")
	newUser(t, u.home, account(), 0, 1).put("a", "33", "11") // it adds nothing
}

func (u user) waiting() int {
	u.file.mu.Lock()
	defer u.file.mu.Unlock()
	return len(u.file.pending)
}

func TestExpiredEntriesFreeTheirRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 3*sweep + 2
		u := newUser(t, t.TempDir(), account(), time.Hour, n*(overhead+3))
		for i := range n {
			u.put(fmt.Sprint(i), "x", "")
		}
		time.Sleep(time.Hour - time.Millisecond)
		u.put("0", "y", "x") // which starts its hour again
		u.get("1", "x")
		_, err := u.Put(t.Context(), quoted("new"), quoted("x"))
		u.fails(err, "is full")

		time.Sleep(time.Millisecond)
		u.get("1", "")
		u.put("new", strings.Repeat("z", (n-1)*(overhead+3)-overhead-2), "")
		u.get("0", "y")
		u.has(2, u.maxSize)

		time.Sleep(time.Hour)
		removed, err := u.folder.Prune(t.Context())
		if u.has(0, 0); removed != 2 || err != nil || bytes.Contains(u.raw(), []byte("zzzzzzzz")) {
			t.Errorf("pruned %d, %v, or the bytes remain", removed, err)
		}
	})
}

func TestAWaitForTheLockEndsWithItsContext(t *testing.T) {
	u := fresh(t)
	lock := flock.New(u.file.path + ".lock")
	u.must(lock.Lock())
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := u.Put(ctx, quoted("a"), quoted("1")); !errors.Is(err, context.DeadlineExceeded) || u.waiting() != 0 {
		t.Errorf("got %v, with %d waiting", err, u.waiting())
	}
	u.must(Claim(t.Context(), []*Store{u.folder.Use("shop", "", declare("other", account(), 0, 1))}))
	ctx, cancel = context.WithCancel(t.Context())
	u.folder.Notice = func(string, ...any) { cancel() }
	u.fails(u.folder.Clear(ctx, name), "stopped waiting for the store shop/zones")
	u.must(lock.Close())
	u.folder.Notice = nil
	u.has(0, 0)
}

func TestForgetLeavesNoByteInTheFile(t *testing.T) {
	u := newUser(t, t.TempDir(), account(), time.Hour, 64<<20)
	large := strings.Repeat("SECRET", 5000)
	u.put("ada", large, "")
	var puts sync.WaitGroup
	for i := range 500 {
		puts.Go(func() { u.put(fmt.Sprint(i), "kept", "") })
	}
	puts.Wait()
	u.put("ada", "SECRET again", large)
	for _, want := range []bool{true, false} {
		found, err := u.folder.Forget(t.Context(), name, quoted("ada"))
		if raw := u.raw(); found != want || err != nil || bytes.Contains(raw, []byte("SECRET")) || bytes.Contains(raw, hash(quoted("ada"))) {
			t.Errorf("got %t, %v, or the bytes remain", found, err)
		}
	}
	u.get("ada", "")
	u.put("499", large, "kept")
	u.has(500, 499*(overhead+6)+int64(overhead+len(large)+2))
	u.must(u.file.open(u.file.path, false, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error { return <-tx.Check() })
	}))
}

func TestADamagedStoreIsReportedAndCanBeCleared(t *testing.T) {
	page := os.Getpagesize()
	for what, damage := range map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"text":      func([]byte) []byte { return bytes.Repeat([]byte("text"), page) },
		"cut short": func(raw []byte) []byte { return raw[:2*page] },
		"garbled":   func(raw []byte) []byte { return append(raw[:2*page], bytes.Repeat([]byte{0xff}, len(raw))...) },
		"no record": func(raw []byte) []byte { return bytes.ReplaceAll(raw, []byte("account"), []byte("amounts")) },
	} {
		t.Run(what, func(t *testing.T) {
			u := fresh(t)
			u.put("a", "1", "")
			u.must(os.WriteFile(u.file.path, damage(u.raw()), 0o600))
			u.fails(Claim(t.Context(), []*Store{u.Store}), "shop/zones is damaged", "cordon store clear shop/zones")
			_, err := u.Put(t.Context(), quoted("a"), quoted("2"))
			u.fails(err, "is damaged")
			_, err = u.folder.Prune(t.Context())
			u.fails(err, "is damaged")
			u.must(u.folder.Clear(t.Context(), name))
			u.put("a", "3", "")
		})
	}
}

func TestOnlyAStoreThatExistsCanBeNamed(t *testing.T) {
	u := fresh(t)
	for _, typed := range []string{"shop", "shop@zones", "../stores/shop@zones", "shop/", ""} {
		if err := u.folder.Clear(t.Context(), typed); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q: got %v", typed, err)
		}
	}
	u.has(0, 0)
}

var update = flag.Bool("update", false, "write testdata/v1.db, if there is none")

// The file was written on 1 January 2000, where synctest's clock starts.
func TestAStoreOfVersion1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := account("stored:quote:#called", "stored:quote:order.postcode")
		a.Sources = []string{"https://geo.example.com"}
		golden, err := os.ReadFile("testdata/v1.db")
		u := newUser(t, t.TempDir(), a, time.Hour, 1<<10)
		if *update && err != nil {
			u.put("brief", "1", "")
			newUser(t, u.home, a, 0, 1<<10).put("lasting", "2", "")
			u.must(u.file.scrub())
			golden, err = u.raw(), os.WriteFile("testdata/v1.db", u.raw(), 0o644)
		}
		u.must(errors.Join(err, os.WriteFile(u.file.path, golden, 0o600)))
		u = newUser(t, u.home, a, 0, 1<<10)
		if !bytes.Equal(u.raw(), golden) {
			t.Error("the record is now written differently")
		}
		u.get("brief", "1")
		time.Sleep(time.Hour)
		u.get("brief", "")
		u.put("lasting", "3", "2")
		u.has(1, overhead+3)

		u.must(os.WriteFile(u.file.path, bytes.ReplaceAll(golden, []byte("version\x01"), []byte("version\x02")), 0o600))
		u.fails(Claim(t.Context(), []*Store{u.Store}), "has version 2", "upgrade")
	})
}

func TestTheRecordHoldsWithinAStoresFirstTransaction(t *testing.T) {
	wide := newUser(t, t.TempDir(), account("stored:f:email"), 0, 64<<20)
	narrow := wide.folder.Use("shop", signer, declare("zones", account(), 0, 64<<20))
	wide.must(wide.folder.Clear(t.Context(), name))
	group := []*request{{access: writes, do: wide.widen}, {access: writes, do: narrow.widen}}
	wide.must(wide.file.transact(group))
	if group[0].err != nil || !errors.Is(group[1].err, fault.ErrRefused) {
		t.Errorf("got %v and %v, want only the narrow version refused", group[0].err, group[1].err)
	}
}
