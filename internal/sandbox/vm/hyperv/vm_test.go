package hyperv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vhdx"
	"example.com/cordon/internal/seal"
)

// writeOutput plays the guest: it leaves words at the end of an output disk of this size.
func (r *rig) writeOutput(words string, size int64) {
	raw, err := os.Create(filepath.Join(r.TempDir(), "raw"))
	r.check(err)
	defer raw.Close()
	_, err = raw.WriteAt([]byte(words), size-int64(len(words)))
	r.check(err)
	f, err := os.Create(r.only().HardDiskDrive[5]["Path"].(string))
	r.check(err)
	r.check(errors.Join(vhdx.Write(r.Context(), f, raw), f.Close()))
}

func (r *rig) outputEndsWith(words string) {
	r.Helper()
	if got, err := os.ReadFile(r.disks[4].File.Name()); err != nil || len(got) != 4<<20 || !strings.HasSuffix(string(got), words) {
		r.Errorf("the output, of %d bytes, does not end with %q: %v", len(got), words, err)
	}
}

// The folder's name is PowerShell that would leave a file, if it were ever run.
func TestLifeOfAMachineInAHostileFolder(t *testing.T) {
	standIn, root := hypervtest.New(t), t.TempDir()
	t.Chdir(t.TempDir())
	r := rigIn(t, standIn, filepath.Join(root, "a'; ni ran; '\"$(ni ran)\" `n‘; ni ran; ’ [x]* %PATH%\nşİ世界😀"))
	m := r.create()
	for i, drive := range r.only().HardDiskDrive {
		want := filepath.Join(r.dir, []string{"boot", "job", "root", "in", "scratch", "out", "data0"}[i]+".vhdx")
		if drive["Path"] != want || drive["ControllerLocation"] != float64(i) {
			t.Errorf("got %v, want %q at %d", drive, want, i)
		}
	}
	if got := r.only().VM["MemoryStartup"]; got != float64(256<<20) {
		t.Errorf("it has %v bytes of memory", got)
	}

	for _, forged := range []*seal.Certificate{nil, {}} {
		_, err := m.Start(t.Context(), forged)
		r.refused(err, "only with its own certificate")
	}
	certificate, err := m.Measure(t.Context())
	if r.check(err); slices.Contains(r.Calls(), "Start-VM") {
		t.Fatal("it ran before it was started")
	}
	if stream, err := m.Start(t.Context(), certificate); err != nil || stream != nil || r.only().VM["State"] != "Running" {
		t.Fatal(stream, err, r.only().VM)
	}
	_, err = m.Start(t.Context(), certificate)
	r.refused(err, "only once")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	r.fails(m.Wait(ended), "canceled")
	r.setState("PausedCritical")
	r.fails(m.Wait(t.Context()), "disk fills up")
	r.setState("Saved")
	r.fails(m.Wait(t.Context()), `state "Saved"`)
	r.setState("Off")
	r.check(m.Wait(t.Context()))

	r.writeOutput("too much", 8<<20)
	r.fails(m.CopyOut(t.Context()), "has 8388608 bytes")
	r.writeOutput("result", 4<<20)
	r.check(m.CopyOut(t.Context()))
	r.outputEndsWith("result")

	r.check(errors.Join(m.Destroy(), m.Destroy()))
	r.nothingLeft()
	if _, err := os.Stat("ran"); err == nil {
		t.Error("a path was run as code")
	}
}

func TestStreamIsDialledByID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hardware.Stream, r.hardware.AllowUnmeasured = true, false
	host, guest := net.Pipe()
	var dialled []string
	r.backend.config.Host.Dial = func(_ context.Context, id string) (io.ReadWriteCloser, error) {
		if dialled = append(dialled, id); len(dialled) < 3 {
			return nil, errors.New("still booting")
		}
		return host, nil
	}
	m := r.create()
	stream, err := r.tryStart(m)
	if r.check(err); stream != host || !slices.Equal(dialled, slices.Repeat([]string{r.only().VM["Id"].(string)}, 3)) {
		t.Errorf("got %v, after dialling %q", stream, dialled)
	}
	r.writeOutput("result", 4<<20)
	if r.check(m.CopyOut(t.Context())); r.only().VM["State"] != "Off" {
		t.Error("its output was read while it ran")
	}
	r.outputEndsWith("result")
	r.check(m.Destroy())
	if _, err := guest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the stream is not closed: %v", err)
	}
	r.nothingLeft()
}

func TestGuestThatNeverListens(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hardware.Stream = true
	r.backend.config.Host.Dial = func(context.Context, string) (io.ReadWriteCloser, error) {
		r.setState("Off")
		return nil, errors.New("nobody listens")
	}
	_, err := r.tryStart(r.create())
	r.fails(err, "did not answer (nobody listens): it turned itself off")
	r.nothingLeft()
}

func TestPlan(t *testing.T) {
	r := rigIn(t, "", t.TempDir())
	var notices []string
	r.backend.config.Notice = func(format string, args ...any) { notices = append(notices, fmt.Sprintf(format, args...)) }
	for _, tier := range []policy.Tier{policy.Offline, policy.Untrusted, policy.Hostile} {
		hw := r.hardware
		hw.Tier = tier
		_, err := r.backend.Plan(t.Context(), hw)
		r.check(err)
		hw.AllowUnmeasured = false
		_, err = r.backend.Plan(t.Context(), hw)
		if r.fails(err, "--allow-unmeasured"); !errors.Is(err, fault.ErrRefused) {
			t.Errorf("tier %d: %v is no refusal", tier, err)
		}
	}
	if len(notices) != 1 || !strings.Contains(notices[0], "never run on a live host") {
		t.Errorf("the notices are %q", notices)
	}
	for words, change := range map[string]func(*machine.Hardware){
		"of memory":           func(hw *machine.Hardware) { hw.Memory = 1 },
		"needs a boot loader": func(hw *machine.Hardware) { hw.Boot.Loader = machine.File{} },
		"has no live channel": func(hw *machine.Hardware) { hw.Tier, hw.Stream = policy.Untrusted, true },
	} {
		hw := r.hardware
		change(&hw)
		_, err := r.backend.Plan(t.Context(), hw)
		r.fails(err, words)
	}
	r.disks[1].Writable = true
	_, err := r.tryCreate()
	r.refused(err, `named "root" (writable: false)`)
}

func TestScriptSuitsWindowsPowerShell(t *testing.T) {
	if i := strings.IndexFunc(script, func(r rune) bool { return r > '~' }); i >= 0 {
		t.Errorf("it is not ASCII at %.20q", script[i:])
	}
	for _, newer := range []string{"??", "?.", " ? ", "&&", "||", "-AsHashtable", "-AsArray", "-EnumsAsStrings", "$IsWindows", "$input"} {
		if strings.Contains(script, newer) {
			t.Errorf("it has %q", newer)
		}
	}
	const maxCommandLine = 32767 - 260
	if args, err := arguments(); err != nil || len(strings.Join(args, " ")) > maxCommandLine {
		t.Errorf("its command line has %d characters: %v", len(strings.Join(args, " ")), err)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	for quirk, words := range map[string]string{"none": "it answers PowerShell 7", "old": "too old", "fail-Get-VM": "The operation failed"} {
		checks := newRig(t, quirk).backend.Doctor(t.Context(), nil)
		if !strings.Contains(checks[0].Detail, "never run on a live host") || !strings.Contains(checks[1].Detail, words) ||
			checks[1].OK != (quirk == "none") || checks[1].OK != (checks[1].Fix == "") {
			t.Errorf("%s: got %+v", quirk, checks)
		}
	}
}

func TestPowerShellThatDoesNotReply(t *testing.T) {
	const ok = "eyJPSyI6dHJ1ZX0=" // {"OK":true}
	for output, want := range map[string]error{"": errSilent, "A banner\n" + ok + "\n" + ok + "\n": errGarbled} {
		k, err := startKeeper(&Host{PowerShell: func(...string) (*exec.Cmd, error) {
			return exec.Command("sh", "-c", `read request; printf %s "$0"`, output), nil
		}})
		if err != nil {
			t.Fatal(err)
		}
		if err := k.ask(t.Context(), "state", nil, nil); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", output, err, want)
		}
		if k.close() == nil {
			t.Errorf("%q: its machine was taken to be gone", output)
		}
	}
}
