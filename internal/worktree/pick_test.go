//go:build unix

package worktree

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

// play acts out events such as "+a1": + begins a run, = ends it with a change,
// 0 ends it with none, ! kills it and - discards it. Its letter is its folder.
func (w *world) play(events string) {
	w.Helper()
	stages, live := map[string]*Stage{}, map[string]io.Closer{}
	for event := range strings.FieldsSeq(events) {
		var err error
		switch id := event[1:]; event[0] {
		case '+':
			stages[id] = w.copy(filepath.Join(w.dir, map[byte]string{'a': "a", 'b': "b", 's': "a/sub"}[id[0]]), files.Filter{})
			live[id], err = w.store.Begin(id, stages[id])
			w.Cleanup(func() { live[id].Close() })
		case '=', '0':
			changed := map[byte]tree{'=': {id: "new"}}[event[0]]
			_, err = w.store.Save(w.Context(), id, stages[id], write(w.T, w.TempDir(), changed), "", nil, nil)
			live[id].Close()
		case '!':
			err = live[id].(liveRun).Unlock()
		case '-':
			_, err = w.store.Discard(id, nil)
		}
		check(w.T, err)
	}
}

func TestWhichRunIsLast(t *testing.T) {
	for _, c := range []struct{ events, here, want, refusal string }{
		{"+a1 =a1 +b1 =b1", "a", "a1", ""},
		{"+a1 =a1 +b1 =b1", "a/sub", "a1", ""},
		{"+a1 =a1 +b1 =b1", ".", "b1", ""},
		{"+a1 =a1 +b1 =b1", "plain", "b1", ""},
		{"+a1 =a1", "repo", "", "no run has worked on this repository"},
		{"+a1 +b1 =a1 =b1", "a", "a1", ""},
		{"+a1 +b1 =a1 =b1", ".", "", "overlapped"},
		{"+a1 =a1 +s1 =s1", "a", "a1", ""},
		{"+a1 0a1 +s1 =s1", "a", "s1", ""},
		{"+a1 =a1 +a2 0a2 +b1 =b1", "a", "a2", ""},
		{"+a1 =a1 +a2 =a2 -a2", "a", "a2", ""},
		{"+a1 +a2 =a1 =a2", "a", "", "a1  has changes"},
		{"+a1 +a2 =a2 =a1", "a", "", "overlapped"},
		{"+a1 +a2 =a1 =a2 -a1", "a", "a2", ""},
		{"+a1 +a2 =a1 =a2 +a3 =a3", "a", "a3", ""},
		{"+a1 =a1 +a2", "a", "", "a2  still running"},
		{"+a1 =a1 +a2 !a2", "a", "", "a2  killed or lost"},
		{"+a1 =a1 +a2 !a2 +b1 =b1", "a", "", "a2  killed or lost"},
		{"+a1 =a1 +a2 !a2 +b1 =b1", ".", "b1", ""},
		{"+a1 =a1 +a2 !a2 -a2", "a", "a2", ""},
		{"+a1 !a1 +a2 =a2", "a", "a2", ""},
		{"+a1 +a2 !a1 =a2", "a", "", "a1  killed or lost"},
	} {
		w := newWorld(t, tree{"a/sub/f": "", "b/f": "", "plain/f": "", "repo/.git/HEAD": ""})
		w.play(c.events)
		w.store.here = filepath.Join(w.dir, c.here)
		for _, name := range []string{"", "last"} {
			got, err := w.store.Load(name)
			if err == nil {
				got.Close()
			}
			if err == nil && got.Run != c.want || err != nil && (c.refusal == "" || !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("%+v: got %+v, %v", c, got, err)
			}
		}
	}
}

func TestNamingARun(t *testing.T) {
	w := newWorld(t, tree{"a/f": "", "b/f": ""})
	w.play("+a10 =a10 +a20 =a20 +a30 !a30 +b10")
	if data, _ := os.ReadFile(w.store.record("a30")); string(data) != `{"version":1,"dir":"`+string(w.store.readRun("a30").Dir)+`","began":5,"ended":6,"lost":true}`+"\n" {
		t.Errorf("the record is now %s", data)
	}
	for name, want := range map[string]string{"a": "ambiguous", "a3": "cordon changes --discard a30", "b": "b10 has not ended", "c": "no changes are kept"} {
		_, err := w.store.Apply(t.Context(), name, nil)
		wantError(t, err, want)
	}
	_, err := w.store.Discard("b", nil)
	wantError(t, err, "has not ended")
	w.play("-a2")
	_, err = w.store.Apply(t.Context(), "a1", nil)
	check(t, err)
	wantTree(t, w.dir, tree{"a/f": "", "a/a10": "new", "b/f": ""})
	if n, err := w.store.Prune(); n != 0 || err != nil || len(w.store.runs()) != 1 || !w.store.runs()[0].running {
		t.Errorf("got %d, %v, and want only the live run left", n, err)
	}
}

func TestChangesWithoutARecordStillOpen(t *testing.T) {
	w := newWorld(t, tree{"a/f": ""})
	w.play("+a1 =a1 +a2 =a2")
	w.sh(w.store.dir, "rm *.json; printf a2 >last")
	check(t, w.apply())
	wantError(t, w.apply(), "a1  has changes")
	wantTree(t, w.dir, tree{"a/f": "", "a/a2": "new"})
	_, err := w.store.Apply(t.Context(), "a1", nil)
	check(t, err)
	wantTree(t, w.dir, tree{"a/f": "", "a/a1": "new", "a/a2": "new"})
}

func TestADamagedRecordIsNotPassedOver(t *testing.T) {
	w := newWorld(t, tree{"a/f": ""})
	w.play("+a1 =a1 +a2 =a2")
	w.sh(w.store.dir, "echo >a2.json")
	wantError(t, w.apply(), "the last run is unknown")
	_, err := w.store.Apply(t.Context(), "a2", nil)
	check(t, err)
	wantTree(t, w.dir, tree{"a/f": "", "a/a2": "new"})
}
