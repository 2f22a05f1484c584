package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// A rig is a server with real VMs, and what it has said.
type rig struct {
	*testing.T
	*Server
	mu      sync.Mutex
	notices string
}

func configure(t *testing.T, c cordon.Command) Config {
	return Config{Cordon: cordon.Config{Home: t.TempDir(), Cache: testbin.Cache(t), Bin: testbin.Bin(t)}, Templates: []Template{{Name: "box", Command: c}}}
}

func launch(t *testing.T, cfg Config) *rig {
	t.Helper()
	g := &rig{T: t}
	cfg.Notice = func(format string, args ...any) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.notices += fmt.Sprintf(format+"\n", args...)
	}
	var err error
	if g.Server, err = New(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

// An access is what a client has of a sandbox.
type access struct {
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

func (a access) request(route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	kind := unaryType
	if strings.HasSuffix(path, "/Start") {
		kind, body = streamType, string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))))+body
	}
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header = http.Header{"Content-Type": {kind}, "E2b-Sandbox-Id": {a.ID}, "X-Access-Token": {a.Token}}
	return r
}

// expect serves r, and returns an answer that must have this status and these words.
func (g *rig) expect(r *http.Request, status int, words string) string {
	g.Helper()
	w, handler := httptest.NewRecorder(), g.Data()
	if r.Header.Get("E2b-Sandbox-Id") == "" {
		handler = g.Control()
	}
	if handler.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), words) {
		g.Fatalf("%s %s: got %d %q, want %d with %q", r.Method, r.URL, w.Code, w.Body, status, words)
	}
	return w.Body.String()
}

func (g *rig) control(route, body string, status int, words string) (a access) {
	g.Helper()
	_ = json.Unmarshal([]byte(g.expect(a.request(route, body), status, words)), &a) // not every answer has one
	return a
}

func (g *rig) disks() []cordon.SandboxInfo {
	all, err := cordon.Sandboxes(context.Background(), g.cfg.Cordon)
	if err != nil {
		g.Fatal(err)
	}
	return all
}

func (g *rig) await(what string, so func() bool) {
	g.Helper()
	for began := time.Now(); !so(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			g.Fatal("still waiting for", what)
		}
	}
}

const create, start = "POST /v2/sandboxes", "POST /process.Process/Start"

func TestEachSandboxHasOneClientAndItsOwnToken(t *testing.T) {
	t.Parallel()
	cfg := configure(t, cordon.Command{AllowHosts: []string{"api.test"}, Options: cordon.Options{Routes: []string{"https://api.test=http://127.0.0.1:1"}}, User: "1000"})
	cfg.Warm = 1
	g := launch(t, cfg)
	warm := g.disks()[0].Name
	offline := g.control(create, `{"allow_internet_access":false}`, 201, "")
	first := g.control(create, `{"templateID":"base"}`, 201, warm)
	for _, disk := range g.disks() {
		if (len(disk.EverAllowed) == 0) != (disk.Name == offline.ID) {
			t.Errorf("%s has been allowed %v", disk.Name, disk.EverAllowed)
		}
	}

	g.expect(first.request("POST /files?path=note", "mine"), 200, "/home/user/note")
	for _, token := range []string{"", "wrong", offline.Token} {
		for route := range routes {
			g.expect(access{first.ID, token}.request(route, "{}"), 401, "X-Access-Token")
		}
	}
	g.expect(offline.request("GET /files?path=note", ""), 404, "")
	g.expect(first.request("GET /files?path=note&username=user", ""), 200, "mine")
	g.expect(first.request("GET /files?path=note&username=root", ""), 403, "cannot choose another user")
	g.expect(first.request("POST /files?path=/note", ""), 403, "")
	if list := g.expect(access{}.request("GET /v2/sandboxes", ""), 200, first.ID); strings.Contains(list, first.Token) {
		t.Error("the list has a token")
	}

	g.control("DELETE /sandboxes/"+first.ID, "", 204, "")
	g.expect(first.request("GET /health", ""), 502, "was not found")
	g.await("the pool to be refilled", func() bool {
		g.Server.mu.Lock()
		defer g.Server.mu.Unlock()
		return len(g.templates[0].warm) == 1
	})
	g.expect(g.control(create, "", 201, "").request("GET /files?path=note", ""), 404, "")
	g.Close()
	if left, _ := filepath.Glob(filepath.Join(cfg.Cordon.Home, "[es]*", "*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestBadInputAndLimits(t *testing.T) {
	t.Parallel()
	cfg := configure(t, cordon.Command{Disk: 64 << 20})
	cfg.Warm = 1
	g := launch(t, cfg)
	g.Server.mu.Lock()
	g.room = 0
	g.Server.mu.Unlock()
	a := g.control(create, "", 201, "")
	g.control(create, "", 429, "kill or pause one")

	g.control(create, `{"templateID":"../box"}`, 404, "no template")
	g.control(create, `{"volumeMounts":[]}`, 501, "volumeMounts")
	g.control(create, `{"network":{"egressProxy":{}}}`, 501, "egressProxy")
	g.control(create, `{"envVars":{"A=B":""}}`, 400, "A=B")
	g.control(create, `{} {}`, 400, "not JSON")
	g.control(create, strings.Repeat(" ", maxControl+1), 413, "larger")
	g.control("GET /v2/sandboxes?limit=0", "", 400, "limit")
	g.control("GET /v2/sandboxes?team=a", "", 501, "team")
	g.control("POST /sandboxes/"+a.ID+"/pause", `{"memory":true}`, 501, "only the disk")

	g.expect(a.request(start, "{"), 200, "invalid_argument")
	g.expect(a.request(start, strings.Repeat(" ", maxMessage+1)), 200, "larger than 4 MiB")
	with := func(r *http.Request, name, value string) *http.Request {
		r.Header.Set(name, value)
		return r
	}
	g.expect(with(a.request(start, "{}"), "Content-Type", "application/connect+proto"), 501, "not supported")
	g.expect(with(a.request("GET /health", ""), "E2b-Sandbox-Port", "80"), 501, "a port")
	cut := a.request("POST /files?path=cut", "--b\r\nContent-Disposition: form-data; name=file\r\n\r\nhalf")
	g.expect(with(cut, "Content-Type", "multipart/form-data; boundary=b"), 400, "")
	g.expect(a.request("GET /files?path=cut", ""), 404, "")
	huge := a.request("POST /files?path=huge", "")
	huge.ContentLength = 65 << 20
	g.expect(huge, 507, "disk")

	// A client that reads nothing holds up its own command, and nothing else.
	web := httptest.NewServer(g.Data())
	defer web.Close()
	r := a.request(start, `{"process":{"cmd":"yes"},"tag":"loud"}`)
	r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", web.Listener.Addr().String()
	stream, err := web.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	g.expect(a.request(start, `{"process":{"cmd":"false"}}`), 200, `"exitCode":1`)
	g.expect(a.request("POST /process.Process/SendSignal", `{"process":{"tag":"loud"},"signal":"SIGNAL_SIGTERM"}`), 200, "")
	if rest, err := io.ReadAll(stream.Body); !strings.Contains(string(rest), `"exitCode":143`) {
		t.Errorf("the stream ends with %q: %v", rest[max(0, len(rest)-200):], err)
	}

	b, _ := g.find(a.ID)
	life, _ := b.state()
	life.mu.Lock()
	for range maxCommands {
		life.commands = append(life.commands, newCommand(config{}, ""))
	}
	life.mu.Unlock()
	g.expect(a.request(start, `{"process":{"cmd":"true"}}`), 200, "already running 64 commands")
	g.countKept(maxKept)
	g.control("POST /sandboxes/"+a.ID+"/pause", "", 429, "kill one")
	life.held.Add(maxHeld)
	g.expect(a.request("POST /process.Process/List", "{}"), 429, "already waiting")
	life.requests.Add(maxRequests)
	g.expect(a.request("GET /health", ""), 429, "128 requests")

	g.control("POST /sandboxes/"+a.ID+"/timeout", `{"timeout":1}`, 204, "")
	g.await("the timeout", func() bool { return len(g.all()) == 0 && len(g.disks()) == 1 && g.disks()[0].Name != a.ID })
	g.control(create, "", 201, "") // though a refill has just taken the room
}

func TestOnlyAPausedSandboxOutlastsItsServer(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	cfg := configure(t, cordon.Command{Work: work})
	cfg.Warm = 1
	g := launch(t, cfg)
	paused, running := g.control(create, `{"metadata":{"job":"7"}}`, 201, ""), g.control(create, "", 201, "")
	g.expect(paused.request("POST /files?path=/tmp/note", "kept"), 200, "")
	g.expect(running.request("POST /files?path=new", "work"), 200, "/work/new")
	g.control("POST /sandboxes/"+paused.ID+"/pause", "", 204, "")
	g.expect(paused.request("GET /health", ""), 502, "was not found")

	none := Config{Cordon: cfg.Cordon}
	if beside := launch(t, none); beside.notices != "" {
		t.Errorf("a second server says: %s", beside.notices)
	}
	g.expect(running.request("GET /health", ""), 204, "")
	g.Close()
	if disks := g.disks(); len(disks) != 1 || disks[0].State != "stopped" || !strings.Contains(g.notices, "see cordon changes") {
		t.Fatalf("it left %+v, and said: %s", disks, g.notices)
	}
	if written, _ := os.ReadDir(work); len(written) > 0 {
		t.Errorf("the work folder has %v", written)
	}

	other := Config{Cordon: cfg.Cordon, Templates: []Template{{Name: "box"}}}
	if g = launch(t, other); !strings.Contains(g.notices, "cordon sandbox rm "+paused.ID) {
		t.Errorf("a server with another profile says: %s", g.notices)
	}
	g.control("GET /sandboxes/"+paused.ID, "", 404, "")

	g = launch(t, cfg)
	resumed := g.control("POST /v2/sandboxes/"+paused.ID+"/connect", "{}", 200, `"job":"7"`)
	g.expect(paused.request("GET /health", ""), 401, "")
	g.expect(resumed.request("GET /files?path=/tmp/note", ""), 200, "kept")
}

func TestAFlawedTemplateStopsTheLaunch(t *testing.T) {
	for words, flaw := range map[string]func(*Config){
		"at most":         func(c *Config) { c.Warm = 1 << 40 },
		"earlier one":     func(c *Config) { c.Templates = append(c.Templates, Template{Name: "base"}) },
		"publish or idle": func(c *Config) { c.Templates[0].Options.Idle = time.Hour },
		"tier 0 or 1":     func(c *Config) { c.Templates[0].Command.Tier = new(2) },
	} {
		cfg := configure(t, cordon.Command{})
		flaw(&cfg)
		if _, err := New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
		if left, _ := filepath.Glob(filepath.Join(cfg.Cordon.Home, "e2b", "*")); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}
