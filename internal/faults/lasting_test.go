//go:build full && linux && amd64

package faults

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

// A yard is a world with sandboxes that last. Each command founds a family, which has any keeper and VM that it starts.
type yard struct {
	world
	families []family
}

func newYard(t *testing.T) *yard {
	y := &yard{world: world{t, t.TempDir(), testbin.Bin(t)}}
	shared := testbin.Cache(t)
	y.check(os.MkdirAll(shared, 0o700))
	y.check(os.Symlink(shared, y.path("cache")))
	y.write("work/count", "0\n")
	t.Cleanup(func() {
		for _, f := range y.families {
			f.kill("")
		}
	})
	return y
}

// A client is a command that is under way.
type client struct {
	*exec.Cmd
	family family
	ended  chan struct{}
	log    string // the file of its stdout and stderr
}

func (y *yard) launch(program string, args ...string) *client {
	c := &client{Cmd: exec.Command("sh", append([]string{"-c", `read _; exec "$@"`, "sh", program}, args...)...), family: newFamily(), ended: make(chan struct{})}
	c.log = fmt.Sprint("said-", c.family)
	log, err := os.Create(y.path(c.log))
	y.check(err)
	defer log.Close()
	c.Dir, c.Env, c.Stdout, c.Stderr = y.dir, y.env(), log, log
	gate, err := c.StdinPipe()
	y.check(err)
	y.check(c.Start())
	y.check(c.family.found(c.Process.Pid))
	y.families = append(y.families, c.family)
	gate.Close()
	go func() {
		defer close(c.ended)
		_ = c.Wait() // ProcessState has it
	}()
	return c
}

func (y *yard) await(c *client) (said string) {
	y.Helper()
	select {
	case <-c.ended:
	case <-time.After(patience):
		y.Fatalf("%q hangs:\n%s", c.Args[5:], y.read(c.log))
	}
	return y.read(c.log)
}

// sandbox runs a subcommand of cordon sandbox, which must succeed.
func (y *yard) sandbox(args ...string) string {
	y.Helper()
	c := y.launch(y.program(), append([]string{"sandbox"}, args...)...)
	said := y.await(c)
	if !c.ProcessState.Success() {
		y.Fatalf("%q: %v\n%s", args, c.ProcessState, said)
	}
	return said
}

func (y *yard) sh(name, script string) string {
	y.Helper()
	return y.sandbox("exec", name, "--", "sh", "-c", script)
}

func (y *yard) info(name string) (info cordon.SandboxInfo) {
	var all []cordon.SandboxInfo
	y.decode(y.cordon("sandbox", "list", "--json"), &all)
	if i := slices.IndexFunc(all, func(s cordon.SandboxInfo) bool { return s.Name == name }); i >= 0 {
		info = all[i]
	}
	return info
}

func (y *yard) want(what, got, want string) {
	y.Helper()
	if got != want {
		y.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// killKeeper kills the family's keeper, if it has one.
func (f family) killKeeper() bool {
	for pid := range f.living("cordon") {
		process, _ := os.FindProcess(pid) // a handle first, in case the number is used again
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		killed := strings.Contains(string(line), "\x00keep\x00") && f.name(pid) != "" && isLeader(pid) && process.Kill() == nil
		if _ = process.Release(); killed {
			return true
		}
	}
	return false
}

// isLeader tells a keeper from a child of it that has yet to exec.
func isLeader(pid int) bool {
	session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(pid), 0, 0)
	return int(session) == pid
}

// strike kills one victim, and checks that what must follow it does. It reports whether there was one.
func (y *yard) strike(victim string, c *client) bool {
	if victim == "client" {
		_ = c.Process.Kill() // it may have ended
		y.await(c)
		return !c.ProcessState.Exited()
	}
	for _, f := range slices.Backward(y.families) { // so one that is starting comes first
		if victim == "keeper" && f.killKeeper() || victim == "QEMU" && f.kill("qemu") {
			y.await(c)
			if !eventually(func() bool { // a restore that was killed is followed by a boot
				return len(f.living("")) == 0 || victim == "QEMU" && len(f.living("qemu")) > 0
			}) {
				y.Fatalf("these outlive the %s: %v", victim, f.living(""))
			}
			return true
		}
	}
	y.await(c)
	return false
}

// TestFullSandboxesSurviveKills makes as many kills as $CORDON_TEST_KILLS says, or else a few.
func TestFullSandboxesSurviveKills(t *testing.T) {
	y := newYard(t)
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("CORDON_TEST_KILLS"), "7"))
	y.check(err)
	y.write("large", strings.Repeat("0123456789abcdef", 1<<16))
	y.sandbox("create", "a", "--work", "work")
	commands := [][]string{
		{"sandbox", "exec", "a", "--", "sh", "-c", "for i in 1 2 3 4 5 6 7 8; do seq 2000 >/churn$i; sync; done"},
		{"sandbox", "create", "b", "--work", "work"},
		{"sandbox", "start", "a"},
		{"sandbox", "stop", "a"},
		{"sandbox", "fork", "a", "b"},
		{"sandbox", "cp", "large", "a:/large"},
		{"apply", "a"},
	}
	took := map[string]time.Duration{} // by a command that ended before its kill
	struck, count := map[string]int{}, 0
	for turn := rand.N(3 * len(commands)); kills > 0; {
		victim, args := []string{"keeper", "QEMU", "client"}[turn%3], commands[turn%len(commands)]
		name := args[slices.Index(args, "sandbox")+1]
		y.want("what was synced", y.sh("a", fmt.Sprintf("cat count; echo %d >count; sync", count+1)), fmt.Sprintln(count))
		count++
		keeper := y.info("a").PID
		if name == "start" {
			y.sandbox("stop", "a")
		}

		began, c := time.Now(), y.launch(y.program(), args...)
		delay, hit := rand.N(cmp.Or(took[name], time.Second)), false
		select {
		case <-c.ended:
			if took[name] = time.Since(began); !c.ProcessState.Success() {
				t.Fatalf("%s fails with no kill:\n%s", name, y.read(c.log))
			}
		case <-time.After(delay):
			hit = y.strike(victim, c)
		}
		if hit {
			t.Logf("killed the %s %v into %s: %v", victim, delay.Round(time.Millisecond), name, c.ProcessState)
			struck[victim]++
			kills, turn = kills-1, turn+1
		}
		if said := y.read(c.log); matches(`panic:|goroutine \d`, said) || c.ProcessState.ExitCode() > 0 && said == "" {
			t.Fatalf("%s did not explain itself:\n%s", name, said)
		}

		switch {
		case name == "stop": // a keeper that has been told to goes on stopping
			y.sandbox("stop", "a")
		case name == "start" && victim == "client": // as does one that has lost its starter
			y.sandbox("stop", "a")
		case victim == "client" && y.info("a").PID != keeper:
			t.Fatalf("the sandbox went with the client of %s: %+v", name, y.info("a"))
		}
		y.sandbox("start", "a")
		switch {
		case name == "apply":
			y.cordon("apply", "a")
			y.want("what was applied", fmt.Sprint(y.files("work")), fmt.Sprint(map[string]string{"count": fmt.Sprintln(count)}))
		case name == "cp":
			y.want("a copy is whole or absent", y.sh("a", "stat -c %s /large 2>/dev/null || echo 1048576"), "1048576\n")
		case y.info("b").Name != "":
			if victim == "client" {
				y.sandbox("stop", "b")
			}
			y.sandbox("start", "b")
			y.want("the new sandbox", y.sh("b", "cat count"), map[string]string{"fork": fmt.Sprintln(count), "create": y.read("work/count")}[name])
			y.sandbox("rm", "--force", "b")
		}
		y.families = slices.DeleteFunc(y.families, func(f family) bool { return len(f.living("")) == 0 })
	}
	y.want("what was synced", y.sh("a", "cat count"), fmt.Sprintln(count))
	y.sandbox("rm", "--force", "a")
	for _, f := range y.families {
		if !eventually(func() bool { return len(f.living("")) == 0 }) {
			t.Errorf("these are left: %v", f.living(""))
		}
	}
	t.Logf("kills: %v", struck)
}

// TestFullSandboxKeepsItsWork has the cases that can share one sandbox.
func TestFullSandboxKeepsItsWork(t *testing.T) {
	y := newYard(t)
	if _, said, err := y.try("sandbox", "create", "a", "--proxy", "ada:hunter2@proxy.test:3128"); err == nil || !strings.Contains(said, "stores no secret") {
		t.Errorf("a proxy's password: %v, %s", err, said)
	}
	y.sandbox("create", "a", "--work", "work")
	keeper := y.info("a").PID
	sleepers := func() string { return y.sh("a", "ps | grep -c '[s]leep 99[0-9]'; true") }

	y.sh("a", "sleep 990 &")
	c := y.launch(y.program(), "sandbox", "exec", "a", "--", "sh", "-c", "trap '' TERM HUP; sleep 991 & (sleep 992 &); echo ready; sleep 993; true")
	if !eventually(func() bool { return y.read(c.log) == "ready\n" }) || sleepers() < "4\n" || !y.strike("client", c) {
		t.Fatalf("the command did not start: %s", y.read(c.log))
	}
	if !eventually(func() bool { return sleepers() == "1\n" }) || y.info("a").PID != keeper {
		t.Errorf("a killed client must end just its own processes: %s%+v", y.sh("a", "ps"), y.info("a"))
	}

	applying, err := store.Lock(y.path("home/sandboxes/a/work/stage"), "")
	y.check(err)
	c = y.launch(y.program(), "sandbox", "fork", "a", "b")
	eventually(func() bool { return strings.Contains(y.read(c.log), "waiting for") })
	if _, err := os.Stat(y.path("home/sandboxes/b/disk.img")); err == nil {
		t.Error("a fork copied the disk during an apply")
	}
	y.strike("client", c)
	y.check(applying.Close())

	t.Run("another user", func(t *testing.T) { askAsEachUser(world{t, y.dir, y.bin}) })

	y.sh("a", "(trap 'echo saved >last; exit' TERM; touch /armed; sleep 990 & wait) & until [ -e /armed ]; do sleep 0.1; done")
	y.sandbox("rm", "a")
	y.want("what rm kept", strings.Join(strings.Fields(y.cordon("changes", "--stat", "last")), " "), "A last")
}

// askAsEachUser opens the keeper's socket and its folder to all, and has TestFullAskAKeeper try it.
func askAsEachUser(w world) {
	if os.Geteuid() != 0 {
		w.Skip("only root can be two users")
	}
	w.check(os.Chmod(w.path("home/sandboxes/a"), 0o755))
	w.check(os.Chmod(w.path("home/sandboxes/a/keeper.sock"), 0o666))
	folder, err := os.Open(w.path("home/sandboxes/a"))
	w.check(err)
	defer folder.Close()
	for uid, want := range map[uint32]string{0: `connected, and got ".*PID`, 65534: `connected, and got ""`} {
		cmd := exec.Command("/proc/self/exe", "-test.run=^TestFullAskAKeeper$")
		cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", []string{"KEEPER=/proc/self/fd/3/keeper.sock"}, []*os.File{folder}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		if said, err := cmd.CombinedOutput(); !matches(want, string(said)) {
			w.Errorf("user %d: %v\n%s", uid, err, said)
		}
	}
}

func TestFullAskAKeeper(t *testing.T) {
	if os.Getenv("KEEPER") == "" {
		t.Skip("askAsEachUser runs this")
	}
	conn, err := net.Dial("unix", os.Getenv("KEEPER"))
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "\x02\x00\x00\x00{}") // for its status; it may have hung up
	reply, _ := io.ReadAll(conn)
	fmt.Printf("connected, and got %q\n", reply)
}

// fillUp has a guest write files, and never sync, until the host's disk is full. Each that it has told of must be there later.
const fillUp = `cordon=$1; set -e
head -c 20000000 /dev/zero >home/sandboxes/.filler
$cordon sandbox create a --disk 1GiB
$cordon sandbox exec a -- sh -c 'seq 150000 >/0; i=0; while cp /0 /$((i+=1)); do echo $i; done' >written 2>exec.err && exit 1
$cordon sandbox list --json >list.json
rm home/sandboxes/.filler
$cordon sandbox start a
$cordon sandbox exec a -- sh -c "seq 150000 >/tmp/0; for i in 0 $(echo $(cat written)); do md5sum </\$i; done | uniq; md5sum </tmp/0" >sums
$cordon sandbox rm a`

func TestFullSandboxOnAFullDisk(t *testing.T) {
	y := newYard(t)
	y.check(os.MkdirAll(y.path("home/sandboxes"), 0o700))
	c := y.launch("bwrap", "--unshare-user", "--dev-bind", "/", "/", "--size", fmt.Sprint(96<<20), "--perms", "0700", "--tmpfs", y.path("home/sandboxes"), "sh", "-c", fillUp, "sh", y.program())
	if said := y.await(c); !c.ProcessState.Success() {
		t.Fatalf("%v\n%s%s", c.ProcessState, said, y.read("exec.err"))
	}
	var listed []cordon.SandboxInfo
	y.decode(y.read("list.json"), &listed)
	const full = "the host's disk filled up"
	if !strings.Contains(y.read("exec.err"), full) || listed[0].State != "stopped" || !strings.Contains(listed[0].Reason, full) {
		t.Errorf("exec said %q, and list %+v", y.read("exec.err"), listed)
	}
	written, sums := len(strings.Fields(y.read("written"))), strings.Split(y.read("sums"), "\n")
	if written < 10 || len(sums) != 3 || sums[0] != sums[1] {
		t.Errorf("%d files were written, and their sums and the right one are %q", written, sums)
	}
}
