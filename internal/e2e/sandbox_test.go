//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/testbin"
)

// Each sandbox of these tests has a --timeout, which ends its keeper even if the test is killed.

func TestSandboxScripts(t *testing.T) { runScripts(t, "testdata/sandbox") }

func TestASandboxHasATerminal(t *testing.T) {
	home := t.TempDir()
	defer removeSandboxes(t, home)
	if out, err := cordonIn(t, home, "sandbox", "create", "dev", "--timeout", "10m").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	useTerminal(t, home, "sandbox", "exec", "dev", "-it", "--", "sh")
}

func init() {
	// uses-sandboxes removes, when the script ends, all that are in its present $CORDON_HOME.
	define("uses-sandboxes", func(ts *testscript.TestScript, _ []string) {
		home := ts.Getenv("CORDON_HOME")
		ts.Defer(func() { removeSandboxes(ts.Value(testKey{}).(*testing.T), home) })
	})

	// free-port sets a variable to a port of 127.0.0.1 that nothing listens on.
	define("free-port VARIABLE", func(ts *testscript.TestScript, args []string) {
		ts.Setenv(args[0], freePort(ts.Value(testKey{}).(*testing.T)))
	})

	// echoes waits until a published port sends back each line before it gets the next.
	define("echoes PORT", func(ts *testscript.TestScript, args []string) {
		if !eventually(func() bool { return echoes("127.0.0.1:" + args[0]) }) {
			ts.Fatalf("port %s never echoed", args[0])
		}
	})

	// fetch waits until a published port serves a page, and prints that.
	define("fetch PORT", func(ts *testscript.TestScript, args []string) {
		var err error
		eventually(func() bool {
			var response *http.Response
			if response, err = http.Get("http://127.0.0.1:" + args[0]); err != nil {
				return false
			}
			defer response.Body.Close()
			_, err = io.Copy(ts.Stdout(), response.Body)
			return true
		})
		ts.Check(err)
	})

	// serve-endless starts a service at $NAME whose responses never end. NAME.log says when one is opened or closed.
	define("serve-endless NAME", func(ts *testscript.TestScript, args []string) {
		record, err := os.Create(ts.MkAbs(args[0] + ".log"))
		ts.Check(err)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			fmt.Fprintln(record, "opened")
			<-r.Context().Done()
			fmt.Fprintln(record, "closed")
		}))
		ts.Defer(func() {
			server.CloseClientConnections()
			server.Close()
			record.Close()
		})
		ts.Setenv(args[0], server.URL)
	})

	// await-output runs a program until its stdout has some text.
	define("await-output TEXT PROGRAM [ARG...]", func(ts *testscript.TestScript, args []string) {
		if !eventually(func() bool {
			time.Sleep(100 * time.Millisecond)
			return ts.Exec(args[1], args[2:]...) == nil && strings.Contains(ts.ReadFile("stdout"), args[0])
		}) {
			ts.Fatalf("it never printed %q", args[0])
		}
	})
}

// cordonIn returns a command of cordon that has the state folder home.
func cordonIn(t *testing.T, home string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(testbin.Bin(t), "cordon"), args...)
	cmd.Env = append(os.Environ(), "CORDON_HOME="+home, "CORDON_CACHE="+testbin.Cache(t))
	return cmd
}

func removeSandboxes(t *testing.T, home string) {
	for _, f := range lasting.All(home) {
		if out, err := cordonIn(t, home, "sandbox", "rm", "--force", f.Name).CombinedOutput(); err != nil {
			t.Errorf("removing %s: %v\n%s", f.Name, err, out)
		}
	}
}

func echoes(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	replies := bufio.NewReader(conn)
	for _, line := range []string{"ping\n", "again\n"} {
		fmt.Fprint(conn, line)
		if reply, _ := replies.ReadString('\n'); reply != line {
			return false
		}
	}
	return true
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
