package journal

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/receipt"
)

func listed(t *testing.T, j *Journal) (all []string) {
	_, err := j.Events(func(e Event) {
		all = append(all, strings.Join(strings.Fields(fmt.Sprint(e.Event, " ", e.Name(), " ", e.Ref, " ", e.Outcome, " ", e.Intent != nil)), " "))
	})
	must(t, err)
	return all
}

// testdata/log was written by the released version, and testdata/runs is that with today's entries after it.
func TestNewEntriesFollowAnOldLog(t *testing.T) {
	home := t.TempDir()
	must(t, os.CopyFS(filepath.Join(home, "log"), os.DirFS("testdata/log")))
	j, at := Open(home), time.Unix(1_800_000_000, 0)
	to := []receipt.Destination{{URL: "http://127.0.0.1:1", Route: "https://a.test/b"}, {URL: "https://a.test", Proxy: "http://proxy.test"}}
	intent := &Intent{Function: "f", Exposure: []receipt.Exposure{{Service: "https://a.test", Atoms: []string{"x"}, TimingReveals: []string{"y"},
		RelayedFrom: []string{"https://b.test"}, SentTo: to, TokensFrom: to[1:]}}}
	for _, e := range []Entry{
		{Event: Begin, Run: "a", Ref: `"run":"b"`, Intent: intent}, {Event: Begin, Run: "b", Ref: "killed", Intent: intent}, {Event: Start, Sandbox: "s", Run: "c", Intent: intent},
		{Event: "run", Receipt: &receipt.Receipt{Run: "c"}}, {Event: Begin, Run: "d", Intent: intent},
		{Event: "run", Receipt: &receipt.Receipt{Run: "a", Ref: "mine", Services: map[string]receipt.Traffic{"https://a.test": {SentTo: to}}}}, {Event: TurnedAway, Run: "d"},
	} {
		e.Time = at
		must(t, j.Append(e))
	}
	for _, path := range []string{j.path, j.headPath} {
		golden := filepath.Join("testdata/runs/log", filepath.Base(path))
		got, _ := os.ReadFile(path)
		if want, _ := os.ReadFile(golden); !bytes.Equal(got, want) {
			t.Errorf("%s would be:\n%s", golden, got)
		}
	}
	want := "endorsed false, endorsed false, begin b killed unknown true, start c true, run c false, run a mine true"
	if got := strings.Join(listed(t, j), ", "); got != want {
		t.Errorf("got %s", got)
	}
	for prefix, want := range map[string]string{"": "a ", "b": "b unknown", "c": "c ", "d": ""} {
		got := ""
		e, err := j.Find(prefix)
		if e != nil {
			got = e.Name() + " " + string(e.Outcome)
		}
		if got != want || err != nil {
			t.Errorf("%q: got %q, %v", prefix, got, err)
		}
	}
}

func TestARunInProgressIsToldApart(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tell")
	}
	j := Open(t.TempDir())
	must(t, j.Check())
	first, err := j.Begin(Entry{Event: Begin, Run: "a"})
	must(t, err)
	second, err := j.Begin(Entry{Event: Begin, Run: "b"})
	must(t, err)
	defer second()
	first()
	if last, _ := j.Find(""); fmt.Sprint(listed(t, j)) != "[begin a unknown false begin b running false]" || last.Outcome != Running {
		t.Errorf("got %q and %+v", listed(t, j), last)
	}
}

func TestKilledWritersLeaveOneChain(t *testing.T) {
	if home := os.Getenv("WRITE_TO"); home != "" {
		for writer := range 8 {
			go func() {
				for i := 0; ; i++ {
					name := fmt.Sprint(os.Getpid(), "-", writer, "-", i)
					if Open(home).Append(Entry{Contract: name}) != nil {
						os.Exit(1)
					}
					fmt.Println(name)
				}
			}()
		}
		time.Sleep(time.Minute)
		return
	}
	home, confirmed := t.TempDir(), make(chan string, 1000)
	t.Run("writers", func(t *testing.T) {
		for i := range 6 {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				cmd := exec.Command(os.Args[0], "-test.run=^TestKilledWritersLeaveOneChain$")
				cmd.Env = append(os.Environ(), "WRITE_TO="+home)
				out, _ := cmd.StdoutPipe()
				must(t, cmd.Start())
				said := bufio.NewScanner(out)
				for range 20 + 13*i {
					said.Scan()
					confirmed <- said.Text()
				}
				must(t, cmd.Process.Kill())
				_ = cmd.Wait()
			})
		}
	})
	close(confirmed)
	logged := map[string]bool{}
	_, err := Open(home).Read(func(e Entry) { logged[e.Contract] = true })
	must(t, err)
	for name := range confirmed {
		if !logged[name] {
			t.Errorf("%q was confirmed, and is lost", name)
		}
	}
}
