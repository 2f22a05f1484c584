//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func TestMixedExample(t *testing.T) { runScripts(t, "testdata/mixed") }

func init() {
	define("componentize SOURCE WIT WORLD OUT", componentize)
	define("warehouse LOOKUPS", warehouse)
}

// componentize runs jco, unless it has already built these very files.
func componentize(ts *testscript.TestScript, args []string) {
	tools := filepath.Join(ts.Getenv("REPO"), "tools", "jco")
	key := digest.Of(fmt.Appendf(nil, "%q", []string{
		ts.ReadFile(args[0]), ts.ReadFile(args[1]), args[2], ts.ReadFile(filepath.Join(tools, "package-lock.json")),
	}))
	cache := store.OpenCache(testbin.Cache(ts.Value(testKey{}).(*testing.T)))
	component, _, err := cache.Bytes("jco", key, func(w io.Writer) error {
		jco := filepath.Join(tools, "node_modules", ".bin", "jco")
		if err := ts.Exec(jco, "componentize", args[0], "--wit", args[1], "--world-name", args[2], "--out", args[3]); err != nil {
			return fmt.Errorf("jco, which `make jco` installs: %w", err)
		}
		_, err := io.WriteString(w, ts.ReadFile(args[3]))
		return err
	})
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[3]), component, 0o600))
}

// warehouse serves $warehouse, and records all that it gets in warehouse.log.
// Only a client that overlaps its requests and streams a response can finish:
// no lookup is answered until all have come, and a reservation's body never ends.
func warehouse(ts *testscript.TestScript, args []string) {
	lookups, err := strconv.Atoi(args[0])
	ts.Check(err)
	record, err := os.Create(ts.MkAbs("warehouse.log"))
	ts.Check(err)
	var arrived atomic.Int64
	all := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(record, r.Method, r.RequestURI, r.TransferEncoding, r.Header)
		if r.Method == http.MethodGet {
			if arrived.Add(1) == int64(lookups) {
				close(all)
			}
			select {
			case <-all:
				fmt.Fprint(w, 5)
			case <-r.Context().Done():
			}
			return
		}
		items := 0
		for lines := bufio.NewScanner(r.Body); lines.Scan(); items++ {
			fmt.Fprintln(record, lines.Text())
		}
		fmt.Fprintf(w, "%sconfirmed R-%d\n", strings.Repeat("working\n", 20_000), items)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	ts.Defer(func() {
		server.Close()
		record.Close()
	})
	ts.Setenv("warehouse", server.URL)
}
